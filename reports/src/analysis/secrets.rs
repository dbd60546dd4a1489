//! Hides passwords and tokens in text that may be shown to strangers. It goes by names and by looks, so it errs
//! towards hiding, and cannot know a secret that is short and has an innocent name.

use crate::{RunFolder, Setup};
use itertools::Itertools;
use regex::{Captures, Regex};
use std::sync::LazyLock;

const HIDDEN: &str = "[hidden]";
/// A shorter secret is hidden only beside its name, since it would be found all over a log.
const SHORTEST_SOUGHT: usize = 4;
/// The same for the variables that nodes inherit from the harness, most of which have nothing to do with the target.
const SHORTEST_INHERITED: usize = 8;
const SHORTEST_RANDOM: usize = 20;
const SECRET_ENDINGS: [&str; 13] = [
    "pass",
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "auth",
    "authorization",
    "cookie",
    "apikey",
    "salt",
];

/// Each has a `value`, and a `name` unless the value is secret by its place.
static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let name = r"(?<name>[a-z0-9_.-]*(?:pass|pwd|secret|token|credential|auth|cookie|key|salt)[a-z0-9_.-]*)";
    let value = r#"(?<value>"[^"\n]*"|'[^'\n]*'|[^ \t\n"'-][^ \t\n,;&"']*)"#;
    [
        format!(r#"(?i){name}\\?["']?[ \t]*[=:][ \t]*(?:(?:bearer|basic)[ \t]+)?{value}"#),
        format!(r"(?i)(?:^|[ \t])--?{name}[ \t]+{value}"),
        format!(r"(?i)(?:requirepass|masterauth|bearer)[ \t]+{value}"),
        r"://[^ \t\n/:@]*:(?<value>[^ \t\n/]+)@".into(),
    ]
    .map(|pattern| Regex::new(&pattern).expect("the patterns are sound"))
});

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = name.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect_vec();
    let is_secret = |word: &&str| {
        SECRET_ENDINGS.iter().any(|end| word.strip_suffix('s').unwrap_or(word).ends_with(end) || word.ends_with(end))
    };
    // A bare `key` is the key of an operation.
    words.iter().any(is_secret) || (words != ["key"] && words.last().is_some_and(|word| word.ends_with("key")))
}

/// Whether it is a switch or a small number, such as a fencing token.
fn is_plain(value: &str) -> bool {
    let is_number = value.len() < 6 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_number || ["true", "false", "on", "off", "yes", "no", "none", "null"].contains(&&*value.to_ascii_lowercase())
}

fn looks_random(value: &str) -> bool {
    let has = |is_such: fn(&u8) -> bool| value.as_bytes().iter().any(is_such);
    let is_one_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
    value.contains("PRIVATE KEY")
        || (value.len() >= SHORTEST_RANDOM && is_one_word && is_mixed && !value.starts_with('/'))
}

fn is_secret(name: &str, value: &str) -> bool {
    !is_plain(value) && (is_secret_name(name) || name.eq_ignore_ascii_case("key") || looks_random(value))
}

/// The secret in a match of one of the patterns, if it holds one.
fn secret_in<'t>(found: &Captures<'t>) -> Option<&'t str> {
    let value = found.name("value")?.as_str().trim_matches(['"', '\'']);
    let is_named = found.name("name").is_none_or(|name| is_secret_name(name.as_str()));
    // A template is no secret, but what fills it in may be.
    Some(value)
        .filter(|_| is_named && !is_plain(value.trim_end_matches(['}', ']', ')', '.'])) && !value.starts_with("{{"))
}

/// The secrets that a run is known to have had, the longest first.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(run: &RunFolder) -> Secrets {
        let inherited =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Secrets::among(&run.setup(), &run.info.repeat, inherited)
    }

    fn among(setup: &Setup, repeat: &str, inherited: impl Iterator<Item = (String, String)>) -> Secrets {
        let nodes = || setup.roles.iter().flat_map(|role| &role.nodes);
        let named = || setup.roles.iter().flat_map(|role| &role.variables).chain(nodes().flat_map(|node| &node.env));
        let commands = nodes().flat_map(|node| node.commands.iter().chain(&node.client)).map(String::as_str);
        let texts = commands.chain([repeat, &setup.target_file]).chain(named().map(|(_, value)| &**value));
        let mut all: Vec<String> = Vec::new();
        for (text, pattern) in texts.cartesian_product(&*PATTERNS) {
            all.extend(pattern.captures_iter(text).filter_map(|found| secret_in(&found)).map(String::from));
        }
        all.extend(named().filter(|(name, value)| is_secret(name, value)).map(|(_, value)| value.clone()));
        let is_sought = |value: &str| value.len() >= SHORTEST_INHERITED && !value.starts_with('/');
        all.extend(inherited.filter(|(name, value)| is_secret_name(name) && is_sought(value)).map(|(_, value)| value));

        // A log has one line of a secret at a time, and may have it as a string in JSON.
        let escaped = |line: &str| line.replace('\\', r"\\").replace('"', r#"\""#);
        let forms = all.iter().flat_map(|secret| secret.lines()).flat_map(|line| [line.to_owned(), escaped(line)]);
        let sought = forms.filter(|form| form.trim().len() >= SHORTEST_SOUGHT).unique();
        Secrets(sought.sorted_by_key(|secret| std::cmp::Reverse(secret.len())).collect())
    }

    pub fn hide(&self, text: &str) -> String {
        let mut text = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
        for pattern in &*PATTERNS {
            let hidden = |found: &Captures| match found.name("value").filter(|_| secret_in(found).is_some()) {
                Some(value) => {
                    let whole = found.get(0).expect("a match has its own text").range();
                    [&text[whole.start..value.start()], HIDDEN, &text[value.end()..whole.end]].concat()
                }
                None => found[0].to_owned(),
            };
            text = pattern.replace_all(&text, hidden).into_owned();
        }
        text
    }

    pub fn hide_in_variable(&self, name: &str, value: &str) -> String {
        if is_secret(name, value) { HIDDEN.into() } else { self.hide(value) }
    }

    /// Anything may stand in an environment, so only switches and small numbers are shown.
    pub fn hide_in_environment(value: &str) -> &str {
        if is_plain(value) { value } else { HIDDEN }
    }

    /// A shell's quotes can split a secret, so each word is taken by itself.
    pub fn hide_in_command(&self, line: &str) -> String {
        let Some(words) = shlex::split(line) else { return self.hide(line) };
        let hide = |(before, word): (&str, &String)| match word.split_once('=') {
            _ if before.starts_with('-')
                && !before.contains('=')
                && !word.starts_with('-')
                && is_secret_name(before) =>
            {
                self.hide_in_variable(before, word)
            }
            Some((name, value)) => format!("{}={}", self.hide(name), self.hide_in_variable(name, value)),
            None => self.hide(word),
        };
        let hidden = [""].into_iter().chain(words.iter().map(String::as_str)).zip(&words).map(hide).collect_vec();
        let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "-_.,/=:@[]".contains(letter);
        let quoted = |word: &String| match !word.is_empty() && word.chars().all(is_safe) {
            true => word.clone(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        };
        if hidden == words { line.into() } else { hidden.iter().map(quoted).join(" ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RoleSetup;

    #[test]
    fn a_secret_is_hidden_by_its_name_its_place_or_its_value() {
        let variables = [("db_password", "it's \"mine\""), ("seed", "9f8e7d6c5b4a39281706f5e4"), ("fsync", "always")];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let setup = Setup { roles: vec![RoleSetup { variables, ..RoleSetup::default() }], ..Setup::default() };
        let inherited = [("CI_TOKEN", "from-the-job"), ("OLDPWD", "/home/someone")];
        let inherited = inherited.into_iter().map(|(name, value)| (name.into(), value.into()));
        let secrets = Secrets::among(&setup, "shardquake --set adminToken=opensesame", inherited);
        for (text, shown) in [
            (r#"{"login":"it's \"mine\""}"#, r#"{"login":"[hidden]"}"#),
            ("drew 9f8e7d6c5b4a39281706f5e4 from-the-job opensesame", "drew [hidden] [hidden] [hidden]"),
            ("at redis://me:p@ss@n1:6379/0?api_key=abc&db=1", "at redis://me:[hidden]@n1:6379/0?api_key=[hidden]&db=1"),
            ("Authorization: Bearer abc.def", "Authorization: Bearer [hidden]"),
            (
                "run --auth-token xyz --port 1; requirepass q",
                "run --auth-token [hidden] --port 1; requirepass [hidden]",
            ),
        ] {
            assert_eq!(secrets.hide(text), shown);
        }
        for text in ["key=k1 token=45 auth=false fsync always in /home/someone", "password authentication failed"] {
            assert_eq!(secrets.hide(text), text);
        }
        let command = secrets.hide_in_command(r#"x --set 'pass=a b'"'"'c' --secret 'd e' --set 'name=f g'"#);
        assert_eq!(command, "x --set pass=[hidden] --secret [hidden] --set 'name=f g'");
    }
}
