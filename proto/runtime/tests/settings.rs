//! Writes `docs/settings.md` from the table of settings, and fails when the committed page is out of date.

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");

#[test]
fn the_page_of_settings_is_up_to_date() {
    let page = rove_runtime::settings::page();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "run again with UPDATE_DOCS=1");
}
