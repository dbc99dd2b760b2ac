//! Keeping passwords and tokens out of results and messages.
//!
//! The environment is never stored. Commands and output are, so they pass through here first. A secret is
//! recognised by what it is called, or by being the value of something so called; others cannot be.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::patterns::compile;

const MASK: &str = "[hidden]";
/// A shorter value is masked only where it is named, since `1` or `true` would match everywhere.
const SHORTEST_LITERAL: usize = 6;
const NAME: &str = r"(?:password|passwd|passphrase|secret|token|credentials?|(?:api|access|secret|private)[-_]?key|requirepass|[-_]pass|[-_]pwd|[-_]auth)";
const VALUE: &str = r#"("[^"]*"|'[^']*'|[^\s"';&|,]+)"#;

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("(?i){NAME}$")));

/// In each, the first group is what precedes the secret and the second is the secret.
static NAMED_SECRETS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        format!("(?i)({NAME}=){VALUE}"),
        format!(r#"(?i)({NAME}"\s*:\s*)("[^"]*")"#),
        format!(r"(?i)((?:^|\s)--(?:[a-z-]*{NAME}|pass) +)((?:'[^']*'|\x22[^\x22]*\x22|[^\s\x22';&|-][^\s\x22';&|]*))"),
        r"(://[^\s/:@]*:)([^\s/@]+)@".to_owned(),
        r#"(?i)((?:authorization: *(?:bearer|basic|token)|x-api-key:) +)([^\s"']+)"#.to_owned(),
    ]
    .map(|pattern| compile(&pattern))
});

/// The secret values known for one experiment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets {
    /// Longest first, so that one which contains another is masked whole.
    literals: Vec<String>,
}

impl Secrets {
    pub(crate) fn from_environment() -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            secrets.learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    pub(crate) fn learn_variable(&mut self, name: &str, value: &str) {
        if SECRET_NAME.is_match(name) {
            self.learn(value);
        }
        self.learn_from(value);
    }

    /// Remembers the secrets in a command, in case it prints them without their names.
    pub(crate) fn learn_from(&mut self, text: &str) {
        let named = NAMED_SECRETS.iter().flat_map(|pattern| pattern.captures_iter(text));
        for found in named.filter(|found| !is_reference(&found[2])) {
            self.learn(found[2].trim_matches(['"', '\'']));
        }
    }

    /// Line by line, since that is how output is kept, and a key may have many.
    fn learn(&mut self, value: &str) {
        self.literals.extend(
            value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LITERAL).map(str::to_owned),
        );
        self.literals.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.literals.dedup();
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for pattern in NAMED_SECRETS.iter() {
            let masked = |found: &Captures| match is_reference(&found[2]) {
                true => found[0].to_owned(),
                false => format!("{}{MASK}{}", &found[1], &found[0][found[1].len() + found[2].len()..]),
            };
            text = pattern.replace_all(&text, masked).into_owned();
        }
        self.literals.iter().fold(text, |text, literal| text.replace(literal, MASK))
    }

    /// Hides the secrets in each argument, and the values of a parameter with a secret's name.
    pub(crate) fn hide_arguments(&self, arguments: &[String]) -> Vec<String> {
        let hidden = |at: usize| match &arguments[..at] {
            [.., flag, name]
                if ["-L", "--parameter-list"].contains(&&**flag) && SECRET_NAME.is_match(name) =>
            {
                MASK.to_owned()
            }
            [.., flag] if flag.starts_with("--") && !flag.contains('=') && SECRET_NAME.is_match(flag) => {
                MASK.to_owned()
            }
            _ => self.hide(&arguments[at]),
        };
        (0..arguments.len()).map(hidden).collect()
    }

    /// Hides the secrets in every string of `value`, and whatever is held under a secret's name.
    pub(crate) fn hide_in(&self, value: &mut serde_json::Value) {
        use serde_json::Value;
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    if field.is_string() && SECRET_NAME.is_match(name) {
                        *field = MASK.into()
                    } else {
                        self.hide_in(field)
                    }
                }
            }
            _ => {}
        }
    }
}

/// `$TOKEN` tells where a secret is kept, not what it is.
fn is_reference(value: &str) -> bool {
    value.trim_start_matches('"').starts_with('$')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_secrets_are_hidden_and_other_text_is_kept() {
        for (text, want) in [
            ("PGPASSWORD=hunter2 psql", "PGPASSWORD=[hidden] psql"),
            ("app --api-key='a b' -v", "app --api-key=[hidden] -v"),
            ("redis-server --requirepass x --port 1", "redis-server --requirepass [hidden] --port 1"),
            ("psql postgres://me:pw@db/x", "psql postgres://me:[hidden]@db/x"),
            ("curl -H 'Authorization: Bearer abc' x", "curl -H 'Authorization: Bearer [hidden]' x"),
            (r#"{"token": "abc", "n": 1}"#, r#"{"token": [hidden], "n": 1}"#),
            ("llm --max-tokens=50 --no-password -v", "llm --max-tokens=50 --no-password -v"),
            ("TOKEN=$FROM_VAULT app http://host:80/a@b", "TOKEN=$FROM_VAULT app http://host:80/a@b"),
        ] {
            assert_eq!(Secrets::default().hide(text), want);
        }
    }

    #[test]
    fn a_known_value_is_hidden_wherever_it_appears() {
        let mut secrets = Secrets::default();
        secrets.learn_variable("GITHUB_TOKEN", "ghp_123456");
        secrets.learn_variable("USE_AUTH", "1");
        secrets.learn_variable("OLDPWD", "/home/someone");
        secrets.learn_variable("DB_PASSWORD", "$2b$hash");
        secrets.learn_variable("PRIVATE_KEY", "first line\nsecond line");
        assert_eq!(secrets.hide("$2b$hash, second line"), "[hidden], [hidden]");
        secrets.learn_from("app --password s3cret-word");
        assert_eq!(
            secrets.hide("1: ghp_123456, s3cret-word in /home/someone"),
            "1: [hidden], [hidden] in /home/someone"
        );
    }
}
