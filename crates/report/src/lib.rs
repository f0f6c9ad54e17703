//! Internal to kernsmith: the HTML report and the app's pages.
