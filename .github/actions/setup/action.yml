name: Set up
description: Installs Rust, restores the built dependencies, and allows user namespaces.
inputs:
  cache:
    description: Jobs that build the dependencies in the same way share a cache by giving the same name.
    default: build
runs:
  using: composite
  steps:
    # Rust is pinned like the other linters, since each release of clippy has new warnings.
    - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt && rustup default 1.95.0
      shell: bash
    - uses: Swatinem/rust-cache@v2
      with:
        shared-key: ${{ inputs.cache }}
        workspaces: ${{ inputs.cache == 'example' && '. -> target/example' || '.' }}
    - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      shell: bash
