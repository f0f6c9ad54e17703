//! Keeping the secrets of a command line out of a page, which people pass on.

const HIDDEN: &str = "***";
const NAMES: [&str; 9] = ["token", "key", "apikey", "secret", "password", "passwd", "pwd", "credentials", "auth"];

/// The words without the values of options and variables whose names end like a secret's, or an address's login and query.
pub fn hide(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut follows_name = false;
    let mut hide_part = |part: &str| {
        let is_value = std::mem::replace(&mut follows_name, part.starts_with('-') && is_secret(part));
        match part.split_once('=') {
            _ if is_value && !part.starts_with('-') => HIDDEN.to_owned(),
            Some((name, _)) if is_secret(name) && !name.contains("://") => format!("{name}={HIDDEN}"),
            _ => without_login_and_query(part),
        }
    };
    // A word may be a whole script.
    words.into_iter().map(|word| word.split(' ').map(&mut hide_part).collect::<Vec<_>>().join(" ")).collect()
}

fn is_secret(name: &str) -> bool {
    name.rsplit(['-', '_', '.']).next().is_some_and(|last| NAMES.contains(&last.to_lowercase().as_str()))
}

fn without_login_and_query(part: &str) -> String {
    let Some((start, rest)) = part.split_once("://") else { return part.to_owned() };
    let (place, query) = rest.split_once('?').map_or((rest, ""), |(place, _)| (place, "?***"));
    let login = place.split_once('@').filter(|(login, _)| !login.contains('/'));
    login.map_or_else(|| format!("{start}://{place}{query}"), |(_, place)| format!("{start}://{HIDDEN}@{place}{query}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_secrets_are_hidden() {
        let hide = |text: &str| super::hide(text.split('|').map(str::to_owned)).join("|");
        assert_eq!(
            hide("env|HF_TOKEN=a|x|--api-key|b|--db.password=c|7"),
            "env|HF_TOKEN=***|x|--api-key|***|--db.password=***|7"
        );
        assert_eq!(
            hide("sh|-c|get --token a --url=s3://me:b@x/y?key=c"),
            "sh|-c|get --token *** --url=s3://***@x/y?***"
        );
        let plain = "train.py|--max-new-tokens|20|--use-auth|--keys=3|https://x/a@b";
        assert_eq!(hide(plain), plain);
    }
}
