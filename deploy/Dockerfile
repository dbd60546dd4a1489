# From the repository's root: docker build -f deploy/Dockerfile -t shardquake .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path workloads --root /installed

FROM debian:bookworm-slim
# Add the system that you test here. Debian keeps only the newest build of each package, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends etcd-server openssh-client python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 shardquake
COPY --from=build /installed/bin/shardquake /usr/local/bin/
USER 1000
WORKDIR /home/shardquake
CMD ["shardquake", "--help"]
