//! The help pages.

use crate::site::Site;

const SCREEN: (usize, usize) = (100, 44);

/// Checks the page of a command, and then those of the commands that it lists.
fn check_page(site: &Site, command: &str) {
    let page = site.rbuild(&format!("{command} --help")).ok().stdout;
    assert!(
        page.lines().count() <= SCREEN.1
            && page.lines().all(|line| line.chars().count() <= SCREEN.0),
        "{page}"
    );
    assert!(
        page.contains(&format!("Usage: rbuild {command}")) && !page.contains("--installpath"),
        "{page}"
    );
    assert_eq!(site.rbuild(&format!("help {command}")).ok().stdout, page);
    for example in page.split_once("Example:\n").unwrap().1.lines() {
        let words = example
            .trim()
            .strip_prefix("rbuild ")
            .unwrap()
            .split(['|', '>'])
            .next()
            .unwrap();
        // clap reads all the words before it answers --help.
        site.rbuild(&format!("{} --help", words.split(" -- ").next().unwrap()))
            .ok();
    }
    let listed = page
        .split_once("Commands:\n")
        .map_or("", |(_, rest)| rest)
        .lines()
        .take_while(|line| !line.is_empty());
    for inner in listed
        .filter(|line| !line.starts_with("   "))
        .map(|line| line.split_whitespace().next().unwrap())
    {
        check_page(site, &format!("{command} {inner}"));
    }
}

#[test]
fn each_command_has_one_screen_with_an_example() {
    let site = Site::new();
    let top = site.rbuild("--help").ok().stdout;
    assert!(top.lines().count() <= SCREEN.1, "{top}");
    site.rbuild("manual man").ok();
    let pages = site
        .shell(r"ls man | sed -n 's/^rbuild-\([a-z]*\).1$/\1/p'")
        .ok()
        .stdout;
    assert!(pages.lines().count() > 20);
    for command in pages.lines() {
        assert!(
            top.split([' ', ',', '\n']).any(|word| word == command),
            "{command}"
        );
        check_page(&site, command);
    }
    site.rbuild("help settings")
        .ok()
        .says("--installpath")
        .never_says("--rebuild");
    site.rbuild("help build")
        .ok()
        .says("--dependents")
        .never_says("--installpath");
}
