//! Kubeconfigs that go wrong, against a stand-in for the API server on loopback. The cause is named, the secret never.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Stdio},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

const SECRET: &str = "hunter2";
const RUN: [&str; 3] = ["run", "--leader-elect=false", "--http-address=127.0.0.1:0"];

/// An empty cluster for the bearer of [`SECRET`]. Anyone else gets a page that repeats the request.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = if head.contains(&format!("authorization: Bearer {SECRET}")) {
                ("200 OK", json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string())
            } else {
                ("403 Forbidden", head.join(" "))
            };
            let _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
        }
    });
    url
}

fn kubeconfig(user: Value, mut cluster: Value) -> String {
    cluster["server"] = json!(serve());
    cluster["insecure-skip-tls-verify"] = json!(true);
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    kubeconfig.to_string()
}

fn user(user: Value) -> String {
    kubeconfig(user, json!({}))
}

/// A kubeconfig whose login plug-in is this script.
fn plugin(script: &str) -> String {
    let env = [json!({"name": "SECRET", "value": SECRET})];
    user(json!({"exec": {"command": "/bin/sh", "args": ["-c", script], "env": env}}))
}

fn credential(status: Value) -> String {
    format!("printf %s '{}'", json!({"kind": "ExecCredential", "status": status}))
}

/// `nodetide` in a directory of its own, which holds the kubeconfig and a token file.
fn command(kubeconfig: &str, arguments: &[&str]) -> (Command, TempDir) {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("kubeconfig"), kubeconfig).unwrap();
    fs::write(directory.path().join("token"), format!("{SECRET}\n")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodetide"));
    command.args(arguments).arg("--log-level=trace").current_dir(&directory).env_clear();
    command.env("KUBECONFIG", "kubeconfig").env("HOME", directory.path()).env("AWS_EC2_METADATA_DISABLED", "true");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    (command, directory)
}

/// Reads standard error up to the line that names the cause. The operator would go on retrying after it.
#[track_caller]
fn assert_names(cause: &str, command: &mut Command) {
    let mut child = command.spawn().unwrap();
    let mut said = String::new();
    // The bound ends an operator that keeps saying something else.
    for line in BufReader::new(child.stderr.take().unwrap()).lines().take(15) {
        said += &(line.unwrap() + "\n");
        if said.contains(cause) {
            break;
        }
    }
    let _ = child.kill();
    child.wait().unwrap();
    assert!(said.contains(cause), "wanted {cause}, but got {said}");
    // Some errors print bytes as a list of numbers.
    let bytes = format!("{:?}", SECRET.as_bytes());
    for forbidden in [SECRET, bytes.trim_matches(['[', ']']), "panicked"] {
        assert!(!said.contains(forbidden), "{said}");
    }
}

#[track_caller]
fn assert_every_command_names(cause: &str, kubeconfig: &str) {
    for arguments in [&["plan"][..], &["snapshot"], &["explain", "node", "a"], &RUN] {
        let (mut command, _directory) = command(kubeconfig, arguments);
        assert_names(cause, &mut command);
    }
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let key = BASE64_STANDARD.encode(format!("-----BEGIN PRIVATE KEY----- {SECRET}\n"));
    for (kubeconfig, cause) in [
        (format!("users:\n- name: u\n  user:\n    token: {SECRET}\n   as: admin\n"), "invalid YAML at line 5"),
        (format!("users:\n- name: u\n  user: {SECRET}\n"), "not of the kind that belongs there at line 3"),
        (user(json!({"token": format!("{SECRET}\nmore")})), "token: it holds a line break"),
        (user(json!({"tokenFile": SECRET})), "cannot read the token file"),
        (user(json!({"client-certificate-data": key, "client-key": SECRET})), "client-key file"),
        (user(json!({"client-certificate-data": key, "client-key-data": key})), "not valid PEM"),
        (kubeconfig(json!({}), json!({"proxy-url": format!("ftp://me:{SECRET}@127.0.0.1:1")})), "proxy-url"),
    ] {
        assert_every_command_names(cause, &kubeconfig);
    }
}

#[test]
fn a_kubeconfig_in_place_of_its_path_is_not_quoted() {
    let (mut command, _directory) = command("", &["plan"]);
    assert_names("cannot read the kubeconfig", command.env("KUBECONFIG", SECRET.repeat(100)));
}

#[test]
fn a_plugins_output_and_environment_are_not_shown() {
    for (script, cause) in [
        ("echo $SECRET; echo $SECRET >&2; exit 7".to_owned(), "/bin/sh failed (exit status: 7)"),
        ("echo $SECRET".to_owned(), "printed no valid credential"),
        (credential(json!({"token": "t", "expirationTimestamp": SECRET})), "expiry is not"),
        (credential(json!({"token": format!("{SECRET}\n")})), "token holds a line break"),
    ] {
        assert_every_command_names(cause, &plugin(&script));
    }
}

#[test]
fn a_refresh_that_fails_shows_no_more() {
    // The token has expired already, so the first request asks for another.
    let expired = credential(json!({"token": "t", "expirationTimestamp": "2020-01-01T00:00:00Z"}));
    for (later, cause) in [("echo $SECRET; exit 7", "exit status: 7"), ("echo $SECRET", "no valid credential")] {
        let script = format!("if [ -e used ]; then {later}; else : > used; {expired}; fi");
        assert_every_command_names(cause, &plugin(&script));
    }
}

#[test]
fn a_page_that_repeats_the_token_is_not_shown() {
    assert_every_command_names("Forbidden (HTTP 403)", &user(json!({"token": format!("old-{SECRET}")})));
}

#[test]
fn a_token_that_ends_in_a_line_break_works() {
    for credentials in [json!({"token": format!("{SECRET}\n")}), json!({"tokenFile": "token"})] {
        let (mut command, _directory) = command(&user(credentials), &["snapshot"]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
