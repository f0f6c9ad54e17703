//! Messages from the rest of kernsmith, in the app's words. They name the command's flags, which the app does not have.

/// The first that fits a flag is used.
const REPLACEMENTS: &[(&str, &str)] = &[
    ("name another file with --store", "start the server on another store"),
    ("`tune --retune`", "Start afresh, in Settings,"),
    ("with --device", "under Device"),
    ("with --vendor", "under Vendor, in Settings"),
    ("--budget", "the budget"),
    ("--retune", "Start afresh, in Settings,"),
    ("--vendor", "Vendor, in Settings,"),
    ("--threads", "Threads, in Settings,"),
    ("--device", "Device"),
];

pub(super) fn in_app_words(message: &str) -> String {
    REPLACEMENTS.iter().fold(message.to_owned(), |message, (flag, words)| message.replace(flag, words))
}
