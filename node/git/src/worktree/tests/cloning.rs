use super::*;
use crate::worktree::copy::clone_ignored_by;

/// Few test machines can clone a file, so a plain copy stands in for that.
#[tokio::test]
async fn only_ignored_folders_that_are_listed_are_cloned_and_only_whole() {
    let TestRepo { repo, checkout, .. } = &TestRepo::new().await;
    for file in ["node_modules/a/index.js", "target/debug/app", "vendor/lib.go"] {
        std::fs::create_dir_all(repo.root().join(file).parent().unwrap()).unwrap();
        std::fs::write(repo.root().join(file), file).unwrap();
    }
    std::fs::write(checkout.path.join(".gitignore"), "node_modules/\nvendor\n").unwrap();
    let present = || ["node_modules", "target", "vendor"].map(|folder| checkout.path.join(folder).exists());
    let copy = |from: &std::path::Path, to: &std::path::Path| std::fs::copy(from, to).map(drop);

    clone_ignored_by(repo, checkout, |_, _| Err(std::io::ErrorKind::Unsupported.into())).await;
    assert_eq!(present(), [false; 3]);
    clone_ignored_by(repo, checkout, copy).await;
    assert_eq!(present(), [true, false, false]);

    std::fs::create_dir(checkout.path.join(".rove")).unwrap();
    std::fs::write(checkout.path.join(".rove/clone-dirs"), "\u{feff}vendor/\r\n../outside\r\n").unwrap();
    clone_ignored_by(repo, checkout, copy).await;
    assert_eq!(present(), [true, false, true]);
}

#[tokio::test]
async fn each_form_of_a_line_is_understood_and_the_copy_leads_to_the_worktree() {
    let TestRepo { repo, checkout, .. } = &TestRepo::new().await;
    let folders = [".venv", "a/b/deep", "app/cache", "lib/cache", "vendor", "win/out"];
    for folder in folders {
        std::fs::create_dir_all(repo.root().join(folder)).unwrap();
        std::fs::write(repo.root().join(folder).join("paths"), format!("{}/src\n", repo.root().display())).unwrap();
    }
    std::fs::write(checkout.path.join(".gitignore"), ".venv/\ndeep/\ncache/\nvendor/\nout/\n").unwrap();
    std::fs::create_dir(checkout.path.join(".rove")).unwrap();
    let list = "# Slow\n./.venv\n\n /vendor/ # Go\n*/cache\n**/deep\nwin\\out\n";
    std::fs::write(checkout.path.join(".rove/clone-dirs"), list).unwrap();

    let cloned = clone_ignored_by(repo, checkout, |from, to| std::fs::copy(from, to).map(drop)).await;

    assert_eq!(cloned, folders.map(std::path::PathBuf::from));
    for folder in cloned {
        let paths = std::fs::read_to_string(checkout.path.join(folder).join("paths")).unwrap();
        assert_eq!(paths, format!("{}/src\n", checkout.path.display()));
    }
}
