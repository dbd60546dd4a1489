//! Pulling, verifying and unpacking. A target file with no client is refused only after its image has been fetched,
//! so these tests need no namespaces.

use super::build::{ARCHITECTURE, Image, Tar, digest, gzip};
use super::isolated;
use super::registry::Registry;
use crate::*;
use serde_json::json;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use tar::EntryType;

const FETCHED: &str = "there is no `client`";

fn fetch(folder: &Path, image: &str) -> Command {
    fs::write(folder.join("t.toml"), format!("nodes = 1\nimage = '{image}'\nready = ['true']\n")).unwrap();
    isolated(folder, "--target t.toml")
}

#[track_caller]
fn says(mut command: Command, words: &str) {
    let (_, errors) = exits(254, command.output().unwrap());
    assert!(errors.contains(words), "{errors}");
}

/// The roots of the images in the cache.
fn cached(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder.join("cache/images")).unwrap().map(|entry| entry.unwrap().path().join("root")).collect()
}

#[track_caller]
fn is_refused(folder: &Path, image: &str, reason: &str) {
    let (_, errors) = exits(254, fetch(folder, image).output().unwrap());
    assert!(errors.contains("line 2 of t.toml, in image: ") && errors.contains(reason), "{errors}");
    assert!(!folder.join("cache").exists() || cached(folder).is_empty());
}

/// Each file that has any text, with its text.
fn contents(root: &Path) -> Vec<String> {
    let line = |file: PathBuf| {
        format!("{}={}", file.strip_prefix(root).unwrap().display(), fs::read_to_string(&file).unwrap())
    };
    let mut lines =
        Vec::from_iter(shardquake::nemesis::files_in(root).into_iter().map(line).filter(|line| !line.ends_with('=')));
    lines.sort();
    lines
}

fn layered() -> Image {
    let first = Tar::new().folder("usr/lib", 0).symlink("lib", "/usr/lib").file("gone", "1").file("gone-too/a", "1");
    let first =
        first.file("opaque/old", "1").file("opaque/deep/old", "1").file("was-file", "1").file("was-folder/a", "1");
    let first =
        first.file("kept", "1").hard_link("twin", "./kept").entry(EntryType::Char, "dev/null", "", &[], [0o666, 0]);
    let second = Tar::new().file(".wh.gone", "").file(".wh.gone-too", "").file("lib/a.so", "2");
    // An opaque folder keeps what its own layer has put there, even before the mark.
    let second = second.file("opaque/deep/new", "2").file("opaque/.wh..wh..opq", "").file("opaque/late", "2");
    let third = Tar::new().folder("was-file/", 0).file("was-file/a", "3").file("was-folder", "3").file("kept", "3");
    let third = third.hard_link("third", "twin").entry(EntryType::Regular, "secret", "", b"3", [0o4000, 0]);
    Image::new(json!({"Cmd": ["/kept"], "Env": null}), [first, second, third])
}

#[track_caller]
fn has_layered(folder: &Path) {
    let [root] = &cached(folder)[..] else { panic!("the cache must have one image") };
    let expected =
        "kept=3 opaque/deep/new=2 opaque/late=2 secret=3 third=1 twin=1 usr/lib/a.so=2 was-file/a=3 was-folder=3";
    assert_eq!(contents(root).join(" "), expected);
    let about = |name| root.join(name).metadata().unwrap();
    assert_eq!(about("third").ino(), about("twin").ino());
    assert_eq!(about("secret").permissions().mode() & 0o7777, 0o600);
}

#[test]
fn an_image_is_pulled_once_by_runs_that_start_together() {
    let (root, registry) = (tempfile::tempdir().unwrap(), Registry::start(layered().in_index(ARCHITECTURE)));
    let mut command = fetch(root.path(), &registry.image());
    let runs = [(); 4].map(|()| command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    for run in runs {
        let (_, errors) = exits(254, run.wait_with_output().unwrap());
        assert!(errors.contains(FETCHED), "{errors}");
    }
    has_layered(root.path());
    assert!(layered().layers.iter().all(|layer| registry.downloads_of(layer) == 1));

    registry.state().requests.clear();
    says(command, FETCHED);
    assert!(registry.state().requests.is_empty());
}

#[test]
fn a_pull_that_is_cut_short_goes_on_where_it_was() {
    let (root, image, registry) = (tempfile::tempdir().unwrap(), layered(), Registry::start(layered()));
    registry.state().cut_short = Some(image.layers[2].clone());
    is_refused(root.path(), &registry.image(), "in layer 3 of 3: its download was cut short");
    registry.state().cut_short = None;
    says(fetch(root.path(), &registry.image()), FETCHED);
    has_layered(root.path());
    assert_eq!(Vec::from_iter(image.layers.iter().map(|layer| registry.downloads_of(layer))), [1, 1, 2]);
}

#[test]
fn every_digest_is_verified() {
    let (root, whole) = (tempfile::tempdir().unwrap(), layered().in_index(ARCHITECTURE));
    let registry = Registry::start(whole.clone());
    let pinned = format!("{}@{}", registry.image(), whole.top);
    for name in whole.blobs.keys() {
        let mut damaged = whole.clone();
        damaged.blobs.get_mut(name).unwrap()[20] ^= 1;
        damaged.write_layout(&root.path().join("layout"));
        registry.state().image = damaged;
        for image in [&pinned, "./layout"] {
            is_refused(root.path(), image, &format!("and should be {name}"));
            // It keeps the layers that were whole, which would not be asked for again.
            fs::remove_dir_all(root.path().join("cache")).unwrap();
        }
    }
    let wrong = digest(b"other");
    let lying =
        Image::edited(json!({}), [Tar::new().file("a", "1")], |config| config["rootfs"]["diff_ids"][0] = json!(wrong));
    fs::write(root.path().join("old.tar"), lying.saved_in_old_format()).unwrap();
    is_refused(root.path(), "old.tar", &format!("and should be {wrong}"));

    registry.state().image = whole;
    says(fetch(root.path(), &pinned), FETCHED);
}

#[test]
fn a_private_image_takes_the_login_that_docker_has_stored() {
    let (root, registry) = (tempfile::tempdir().unwrap(), Registry::start(layered()));
    let (folder, image) = (root.path(), registry.image());
    registry.state().login = Some("Basic bWU6c2VjcmV0");
    is_refused(folder, &image, &format!("it needs `docker login {}`", registry.address));
    fs::create_dir(folder.join("docker")).unwrap();
    let store = |config: Value| fs::write(folder.join("docker/config.json"), config.to_string()).unwrap();
    store(json!({"auths": {&registry.address: {"auth": "bWU6d3Jvbmc="}}}));
    is_refused(folder, &image, "your login may not read it");
    store(json!({"auths": {format!("http://{}/v2/", registry.address): {"auth": "bWU6c2VjcmV0"}}}));
    says(fetch(folder, &image), FETCHED);

    fs::remove_dir_all(folder.join("cache")).unwrap();
    store(json!({"auths": {&registry.address: {}}, "credsStore": "test"}));
    // A shell writes the helper, since a file that this process has had open for writing may be too busy to run.
    let script = r##"printf '#!/bin/sh\necho %s\n' "'$0'" > docker-credential-test; chmod +x docker-credential-test"##;
    let answer = r#"{"Username": "me", "Secret": "secret"}"#;
    exits(0, Command::new("sh").args(["-c", script, answer]).current_dir(folder).output().unwrap());
    let mut command = fetch(folder, &image);
    command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    says(command, FETCHED);
}

#[test]
fn https_needs_a_certificate_that_this_machine_trusts() {
    let root = tempfile::tempdir().unwrap();
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    #[allow(deprecated, reason = "it picks ring, which the product uses too")]
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key.into());
    let registry = Registry::with_tls(layered(), Some(Arc::new(tls.unwrap())));
    for (trusted, outcome) in [(other, "invalid peer certificate"), (own, FETCHED)] {
        fs::write(root.path().join("trusted.pem"), trusted.cert.pem()).unwrap();
        let mut command = fetch(root.path(), &format!("https://{}", registry.image()));
        command.env("SSL_CERT_FILE", "trusted.pem").env_remove("SSL_CERT_DIR");
        says(command, outcome);
    }
}

#[test]
fn every_kind_of_archive_gives_the_same_files() {
    let (image, other) = (layered().in_index(ARCHITECTURE), Image::new(json!({}), [Tar::new()]));
    let both = Image::saved(&[("docker.io/library/other:1", &other), ("docker.io/library/app:1", &image)]);
    for (name, bytes) in [
        ("new.tar", Image::saved(&[("app:1", &image), ("app:2", &image)])),
        ("old.tar", image.saved_in_old_format()),
        ("old.tar.gz", gzip(&image.saved_in_old_format())),
        ("both.tar#app:1", both.clone()),
        ("./layout", Vec::new()),
    ] {
        let root = tempfile::tempdir().unwrap();
        match name {
            "./layout" => image.write_layout(&root.path().join(name)),
            _ => fs::write(root.path().join(name.split('#').next().unwrap()), bytes).unwrap(),
        }
        says(fetch(root.path(), name), FETCHED);
        has_layered(root.path());
    }
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("both.tar"), &both).unwrap();
    is_refused(root.path(), "both.tar", "one of these names to its path: docker.io/library/other:1, docker.io/");
    is_refused(root.path(), "both.tar#app:2", "it has no image \"app:2\"");
    fs::write(root.path().join("both.tar"), &both[..both.len() / 2 + 1]).unwrap();
    is_refused(root.path(), "both.tar#app:1", "has been cut short");
}

#[test]
fn no_layer_reaches_outside_its_root() {
    let root = tempfile::tempdir_in("/tmp").unwrap();
    let (folder, outside) = (root.path(), root.path().join("outside"));
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("mine"), "untouched").unwrap();
    let (absolute, relative) = (outside.to_str().unwrap(), "../../../../../outside");
    let write = |layers: Vec<Tar>| Image::new(json!({"Cmd": ["/a"]}), layers).write_layout(&folder.join("layout"));
    for (layer, reason) in [
        (Tar::new().file(&format!("{relative}/mine"), "x"), "its path has .. in it"),
        (Tar::new().hard_link("a", &format!("{relative}/mine")), "which is no file in the image"),
        (Tar::new().hard_link("a", &format!("{absolute}/mine")), "which is no file in the image"),
        (Tar::new().symlink("out", absolute).hard_link("a", "out/mine"), "which is no file in the image"),
        (Tar::new().file(".wh...", ""), "a whiteout that names no file"),
        (Tar::new().symlink("a", "a").file("a/b", ""), "Too many levels of symbolic links"),
        (
            Tar::new().entry(EntryType::GNULongName, "long", "", &vec![b'a'; 2 << 20], [0, 0]),
            "over 1 MiB between two files",
        ),
    ] {
        write(vec![layer]);
        is_refused(folder, "./layout", reason);
    }
    for target in [absolute, relative] {
        let links = Tar::new().symlink("out", target).symlink("a", &format!("{target}/mine")).symlink("etc", target);
        let erasures = Tar::new().file("out/.wh.mine", "").file("out/.wh..wh..opq", "");
        write(vec![
            links,
            erasures,
            Tar::new().file("a", "x").file("out/new", "x").file(&format!("{absolute}/mine"), "x"),
        ]);
        says(fetch(folder, "./layout"), FETCHED);
    }
    assert_eq!(contents(&outside), ["mine=untouched"]);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(outside.join("mine").metadata().unwrap().nlink(), 1);
}

#[test]
fn a_base_names_what_is_beside_itself_and_the_cache_is_private() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path();
    layered().write_layout(&folder.join("base/layout"));
    let base = "nodes = 1\nimage = './layout'\nready = ['true']\nclient.command = ['true']\ncommands = [['/a']]\n";
    fs::write(folder.join("base/b.toml"), format!("{base}copy.'/a' = 'b.toml'")).unwrap();
    fs::write(folder.join("t.toml"), "base = 'base/b.toml'").unwrap();
    // The workload is looked for once the file has been accepted.
    says(isolated(folder, "--target t.toml --workload none"), "there is no workload");
    has_layered(folder);
    assert_eq!(folder.join("cache/images").metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn a_bad_image_is_refused_with_its_line() {
    let (root, registry) = (tempfile::tempdir().unwrap(), Registry::start(layered().in_index("riscv64")));
    let folder = root.path();
    is_refused(folder, "./missing", "No such file");
    is_refused(folder, &format!("{}/Team/app", registry.address), "is no repository's name");
    is_refused(folder, &format!("{}/team/app:2", registry.address), "404 Not Found (\"manifest unknown\")");
    is_refused(folder, &registry.image(), "but only for [linux/s390x, windows/");
    registry.state().image = Image::edited(json!({}), [], |config| config["os"] = json!("windows"));
    is_refused(folder, &registry.image(), "it is for windows/");
    registry.state().storage = registry.address.replace("127.0.0.1", "ftp://127.0.0.1");
    is_refused(folder, &registry.image(), "only a registry on loopback may do without HTTPS");
    fs::write(folder.join("text.tar"), "not an archive\n".repeat(100)).unwrap();
    is_refused(folder, "text.tar", "it is not a tar archive");
    fs::write(folder.join("export.tar"), Tar::new().file("bin/sh", "").bytes()).unwrap();
    is_refused(folder, "export.tar", "neither index.json nor manifest.json");

    layered().write_layout(&folder.join("layout"));
    let start = "nodes = 1\nclient.command = ['true']\n";
    let with = |line: &str| format!("image = './layout'\nready = ['true']\ncommands = [['sh']]\n{line}");
    for (rest, reason) in [
        ("image = './layout'\nready = ['true']\nuser = 'nobody'", "line 5 of t.toml, in user: the image has no user"),
        (
            "image = './layout'\nready = ['true']\ncommands = [['sh']]",
            "line 5 of t.toml, in commands: the image ./layout has no program sh",
        ),
        ("image = './layout'\nready = ['true']\ncopy.'/a' = 'b'", "line 5 of t.toml, in copy./a: "),
        ("image = './layout'", "it needs `ready`"),
        (&with("copy.'/etc/hosts' = 't.toml'"), "line 6 of t.toml, in copy./etc/hosts: the node would not see it"),
        (&with("files.'/dev/shm/a' = ''"), "line 6 of t.toml, in files./dev/shm/a: the node would not see it"),
        (&with("files.'/lib' = ''"), "line 6 of t.toml, in files./lib: it is a folder in the image"),
        (&with("volumes = ['/twin']"), "line 6 of t.toml, in volumes: /twin is no folder"),
        (&with("volumes = ['a:/b']"), "line 6 of t.toml, in volumes: it takes only a folder's path"),
        (&with("working_dir = '/twin'"), "line 6 of t.toml, in working_dir: /twin is no folder"),
        (&with("uploads = ['b']"), "line 6 of t.toml, in uploads: b is not beside the file"),
        (&with("env.A = \"\\u0000\""), "line 6 of t.toml, in env.A: its value cannot hold a zero byte"),
        (
            "commands = [['true']]\nready = ['true']\nuser = 'a'",
            "line 5 of t.toml, in user: `user` is only for a role that has an `image`",
        ),
    ] {
        fs::write(folder.join("t.toml"), format!("{start}{rest}")).unwrap();
        says(isolated(folder, "--target t.toml"), reason);
    }
    fs::write(folder.join("t.toml"), b"nodes = 1\n# Caf\xe9").unwrap();
    says(isolated(folder, "--target t.toml"), "t.toml: line 2 is not UTF-8");
}
