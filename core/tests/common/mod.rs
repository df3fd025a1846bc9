use std::path::{Path, PathBuf};

/// Runs `action` on a temporary file called `name`, and gives any error as the user would see it.
pub fn on_file<T>(
    name: &str,
    bytes: impl AsRef<[u8]>,
    action: impl Fn(&Path) -> anyhow::Result<T>,
) -> Result<T, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    action(&path).map_err(|error| format!("{error:#}"))
}

/// A made-up file in the shape of a public set or tool.
pub fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(name)
}
