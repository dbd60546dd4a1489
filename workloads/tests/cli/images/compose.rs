//! `init --from`.

use super::isolated;
use crate::*;
use std::fs;

const COMPOSE: &str = r#"version: "3.10"
x-db: &db
  image: "db:${DB_VERSION:-3.10}"
  restart: unless-stopped
  env_file: db.env
  healthcheck:
    test: db-ctl ping --user=$$DB_USER
    start_period: 1m30s

services:
  db-1:
    <<: *db
    command: "serve --name db-1 --id 7 --motto '{{ its '#1' }}'"
    environment: {DB_FLAG: no, DB_SIZE: 1.50}
    volumes: ["one:/var/lib/db", "./db.conf:/etc/db.conf:ro"]
  db-2:
    <<: *db
    command: [serve, --name, db-2, --id, 9, --motto, "{{ its #1 }}"]
    environment: [DB_FLAG=no, DB_SIZE=1.50, UNSET_OUTSIDE]
    volumes: ["./data:/var/lib/db", "./db.conf:/etc/db.conf:ro"]
    depends_on: [db-1]
  schema:
    image: db
  proxy:
    build: .
    entrypoint: ["/proxy"]
    user: "1000:1000"
    working_dir: /srv
    deploy: {replicas: 2, resources: {limits: {cpus: 1}}}
    ports: ["127.0.0.1:8080:${PORT}", "53/udp"]
    cap_add: [NET_ADMIN]
    configs: [{source: routes, target: /etc/routes}]
    networks:
      default: {aliases: [front.example], ipv4_address: 172.16.0.2}
    depends_on:
      db-2: {condition: service_healthy}
      schema: {condition: service_completed_successfully}
  watch:
    extends: debug
    profiles: null
    hostname: eye
    expose: [9090]
  debug:
    image: tools
    environment: {TOKEN: "${SHELL_SECRET}${MISSING}"}
    profiles: [debug]
configs:
  routes: {content: "to db-1\n"}
"#;

const ROLES: &str = r#"
[role.db]
nodes = ["db-1", "db-2"]
image = "db:3.10"
volumes = ["/var/lib/db"]
commands = [[
  "serve", "--name", "{{ name }}", "--id", "{{ [\"7\",\"9\"][index] }}", "--motto", "{{ \"{{ its #1 }}\" }}",
]]
ready = ["/bin/sh", "-c", "db-ctl ping --user=$DB_USER"]
start_timeout = "150s"
restart = true

[role.db.env]
DB_FLAG = "no"
DB_SIZE = "1.50"
DB_USER = "ädmin"

[role.db.copy]
"/etc/db.conf" = "../db.conf"

[role.proxy]
nodes = ["proxy-1", "proxy-2"]
aliases = ["proxy", "front.example"]
image = "./proxy.tar"
user = "1000:1000"
working_dir = "/srv"
entrypoint = ["/proxy"]
ready = ["{{ shardquake }}", "connect", "{{ address }}:80"]
after = ["db"]

[role.proxy.files]
"/etc/routes" = "to db-1\n"

[role.watch]
nodes = ["eye"]
aliases = ["watch"]
image = "tools"
ready = ["{{ shardquake }}", "connect", "{{ address }}:9090"]

[role.watch.env]
TOKEN = "s3"
"#;

/// What is printed, and the target file.
fn converted(compose: &[u8]) -> (String, String) {
    // The folder gives the project its name.
    let parent = tempfile::tempdir().unwrap();
    let root = &parent.path().join("shop");
    fs::create_dir_all(root.join("data")).unwrap();
    for (name, text) in [("db.env", "DB_USER=ädmin\nDB_FLAG=yes"), (".env", "PORT=80"), ("db.conf", "")] {
        fs::write(root.join(name), text).unwrap();
    }
    fs::write(root.join("compose.yml"), compose).unwrap();
    let mut command = crate::shardquake(root, "init test --from compose.yml");
    let (printed, _) = exits(0, command.env_clear().env("SHELL_SECRET", "s3").output().unwrap());
    refused(root, "init test --from compose.yml", "target.toml already exists");
    (printed, fs::read_to_string(root.join("test/target.toml")).unwrap())
}

#[test]
fn services_become_roles_and_the_rest_is_named() {
    let (printed, target) = converted(COMPOSE.as_bytes());
    assert_eq!(&target[target.find("\n[role.").unwrap()..], ROLES);
    let notes = [
        "line 20 of compose.yml, in services.db-2.volumes: ./data seems to hold data",
        "line 22 of compose.yml, in services.schema: left out",
        "line 25 of compose.yml, in services.proxy.build: no image is built",
        "line 29 of compose.yml, in services.proxy.deploy.resources: not carried over",
        "line 30 of compose.yml, in services.proxy.ports: no port is published",
        "line 31 of compose.yml, in services.proxy.cap_add: not carried over",
        "line 34 of compose.yml, in services.proxy.networks.default.ipv4_address: not carried over",
        "line 43 of compose.yml, in services.debug: left out",
        "line 45 of compose.yml, in services.debug.environment.TOKEN: the value of SHELL_SECRET",
        "line 45 of compose.yml, in services.debug.environment.TOKEN: the variable MISSING is not set",
    ];
    assert!(notes.iter().all(|note| printed.contains(note) && target.contains(note)), "{printed}");
    assert_eq!(printed.matches("\n- ").count(), notes.len(), "{printed}");

    let from_windows = format!("\u{feff}{}", COMPOSE.replace('\n', "\r\n"));
    assert_eq!(converted(from_windows.as_bytes()).1, target);
    assert_eq!(converted(&Vec::from_iter(from_windows.encode_utf16().flat_map(u16::to_le_bytes))).1, target);
}

#[test]
fn services_share_what_is_built_and_wait_through_a_job() {
    let compose = "name: shop
services:
  raft1: {build: {context: .}, image: raft}
  raft2: {image: 'raft:latest'}
  raft3: {build: {context: .}}
  schema: {image: tools, depends_on: [raft1]}
  web-a: {build: web, depends_on: {schema: {condition: service_completed_successfully}}}
  web-b: {build: web}
  dev: {image: dev, volumes: ['.:/app:ro'], secrets: [key]}
secrets: {key: {file: key.pem}}
";
    let (printed, target) = converted(compose.as_bytes());
    for text in [
        "[role.raft]\nnodes = [\"raft1\", \"raft2\", \"raft3\"]\nimage = \"./raft1.tar\"\n",
        "nodes = [\"web-a\"]\nimage = \"./web-a.tar\"\nafter = [\"raft\"]\n",
        "docker save -o ./raft1.tar raft`",
        "docker save -o ./web-a.tar shop-web-a`",
        "services.dev.volumes: . is copied, so give each run an --out",
        "secrets.key: key.pem does not exist",
        "services.web-b: beside web-a it has a name that differs in more than a number",
    ] {
        assert!(target.contains(text), "{text} is not in {target}");
    }
    assert_eq!(printed.matches("docker save").count(), 2, "{printed}");
}

#[test]
fn a_bad_compose_file_is_refused_with_its_key_and_line() {
    let root = tempfile::tempdir().unwrap();
    let service = |line: &str| format!("services:\n  a:\n    image: a\n    {line}\n");
    let bomb =
        (1..40).fold("a0: &a0 [x, x]\n".to_string(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    for (text, reason) in [
        (String::new(), "line 1 of c.yml: there are no `services`"),
        ("services: [a]".into(), "line 1 of c.yml, in services: it must be a map"),
        ("services:\n  a:\n    user: b".into(), "line 2 of c.yml, in services.a: it has neither `image` nor `build`"),
        ("services:\n  a:\n    image: A".into(), "line 3 of c.yml, in services.a.image: \"A\" is no repository's name"),
        (service("image: b"), "line 4 of c.yml: duplicated key"),
        (service("user: a: b"), "line 4 of c.yml: "),
        (service("user: [a]"), "line 4 of c.yml, in services.a.user: it must be a single value"),
        (
            service("user: ${NOT_SET_ANYWHERE:?say who}"),
            "in services.a.user: the variable NOT_SET_ANYWHERE must be set: say who",
        ),
        (service("command: a 'b"), "line 4 of c.yml, in services.a.command: a quote is not closed"),
        (service("depends_on: [b]"), "line 4 of c.yml, in services.a.depends_on: there is no service \"b\""),
        (service("env_file: a.env"), "line 4 of c.yml, in services.a.env_file: cannot read"),
        (service("extends: a"), "line 4 of c.yml, in services.a.extends: the services extend each other in a circle"),
        (service("scale: 65"), "line 4 of c.yml, in services.a.scale: it must be a number from 0 to 64"),
        (service("volumes: ['a:b']"), "line 4 of c.yml, in services.a.volumes: \"b\" must be an absolute path"),
        (service(&format!("x-deep: {}", "[".repeat(100_000))), "line 4 of c.yml"),
        (service(&"#".repeat(300_000)), "it is larger than 256 KiB"),
        (bomb, " of c.yml: "),
    ] {
        fs::write(root.path().join("c.yml"), text).unwrap();
        let (_, errors) = exits(254, isolated(root.path(), "init test --from c.yml").output().unwrap());
        assert!(errors.contains(reason) && !root.path().join("test").exists(), "{reason}: {errors}");
    }
}
