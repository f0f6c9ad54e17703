//! Keeping the secrets of a command line out of a page, which people pass on.

const HIDDEN: &str = "***";
const ENDINGS: [&str; 8] = ["token", "key", "secret", "password", "passwd", "pwd", "credentials", "auth"];

/// The words without the values of options and variables whose names end like a secret's, or an address's login and query.
pub fn hide(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut follows_name = false;
    let hide_word = |word: String| {
        let is_name = word.starts_with('-') && !word.contains(['=', ' ']) && is_secret(&word);
        let is_value = std::mem::replace(&mut follows_name, is_name);
        match word.split_once('=') {
            _ if is_value && !word.starts_with('-') => HIDDEN.to_owned(),
            Some((name, _)) if is_secret(name) && !name.contains([' ', '/']) => format!("{name}={HIDDEN}"),
            // It may be a whole script.
            _ if word.contains(' ') => hide(word.split(' ').map(str::to_owned).collect::<Vec<_>>()).join(" "),
            _ => without_login_and_query(&word),
        }
    };
    words.into_iter().map(hide_word).collect()
}

fn is_secret(name: &str) -> bool {
    ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending))
}

fn without_login_and_query(word: &str) -> String {
    let Some((start, rest)) = word.split_once("://") else { return word.to_owned() };
    let (place, query) = rest.split_once('?').map_or((rest, ""), |(place, _)| (place, "?***"));
    match place.split('/').next().and_then(|host| host.rfind('@')) {
        Some(login_end) => format!("{start}://{HIDDEN}{}{query}", &place[login_end..]),
        None => format!("{start}://{place}{query}"),
    }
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
        assert_eq!(
            hide("PGPASSWORD=a b|--accessToken|c d|db://me:e@f@x"),
            "PGPASSWORD=***|--accessToken|***|db://***@x"
        );
        let plain = "train.py|--max-new-tokens|20|--use-auth|--keys=3|https://x/a@b";
        assert_eq!(hide(plain), plain);
    }
}
