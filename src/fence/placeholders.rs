//! A mount needs something to cover. So where a path must stay absent, an empty one stands in while a command runs.

use crate::sys::folders;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

pub struct Placeholders {
    paths: Vec<PathBuf>,
    /// Shared by the commands that run in one folder. The last to end clears up, since deleting one lifts its cover.
    in_use: Option<File>,
}

impl Placeholders {
    /// A name with an extension stands for a file, and any other for a folder. The first is at the top of the checkout.
    pub fn put(paths: &[PathBuf]) -> Self {
        let in_use =
            paths.first().and_then(|path| File::open(path.parent()?).ok()).filter(|lock| lock.lock_shared().is_ok());
        for path in paths.iter().filter(|path| !folders::exists(path)) {
            path.parent().into_iter().for_each(|folder| drop(std::fs::create_dir(folder)));
            match path.extension() {
                Some(_) => drop(File::options().write(true).create_new(true).mode(0o444).open(path)),
                None => drop(std::fs::create_dir(path)),
            }
        }
        Self { paths: paths.into(), in_use }
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        if self.in_use.as_ref().is_some_and(|lock| lock.try_lock().is_ok()) {
            for path in &self.paths {
                let _ =
                    if folders::is_placeholder(path) { std::fs::remove_file(path) } else { std::fs::remove_dir(path) };
                path.parent().filter(|folder| Some(*folder) != self.paths[0].parent()).map(std::fs::remove_dir);
            }
        }
    }
}
