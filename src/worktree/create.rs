//! Making a worktree ready to work in, or else leaving no trace.

use super::draft::{self, Draft};
use super::journal::{Lock, Plan};
use super::tree::Stage;
use super::{Repo, Tree, check_slug, own_branch, ports, scripts};
use crate::git::listing::OnDisk;
use crate::git::settings::Settings;
use crate::sys::{files, folders, text};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Wanted<'a> {
    pub slug: &'a str,
    /// Where it starts, if not at the main checkout's HEAD.
    pub from: Option<&'a str>,
    pub host: Option<&'a str>,
    /// The id of a removed tree that this one stands in for. It gets that one's ports and kept files.
    pub successor_of: Option<&'a str>,
}

/// Moves a finished draft into place. Making its branch is the first step.
#[derive(Serialize, Deserialize)]
pub(super) struct Placing {
    slug: String,
    start: String,
    draft: String,
    /// The name of git's folder for it.
    admin: String,
}

/// Gives a worktree that is in place the kept files that it inherits, and last its link.
#[derive(Serialize, Deserialize)]
pub(super) struct Opening {
    slug: String,
}

impl Repo {
    /// A mirror gets no set-up, since its worker is elsewhere.
    pub fn create(&self, wanted: &Wanted) -> Result<Tree> {
        let (settings, tree) = (self.settings()?, self.describe(wanted)?);
        self.build_and_set_up(&settings, tree)
    }

    pub(super) fn build_and_set_up(&self, settings: &Settings, tree: Tree) -> Result<Tree> {
        if tree.host.is_some() || settings.setup.is_none() {
            return self.build(tree, |_| Ok(()));
        }
        let _in_progress = scripts::announce_setup(&self.common);
        self.set_up_new(settings, &self.build(Tree { stage: Stage::AwaitsSetup, ..tree }, |_| Ok(()))?)
    }

    /// The record of a tree that is yet to be made.
    pub(super) fn describe(&self, wanted: &Wanted) -> Result<Tree> {
        let Wanted { slug, from, host, successor_of } = *wanted;
        check_slug(slug)?;
        let start = self.git.commit_id(from.unwrap_or("HEAD"))?.with_context(|| match from {
            Some(from) => format!("`{}` is not a commit; run `git branch --all`", text::line(from, 100)),
            None => "this repository has no commits yet; make one first".into(),
        })?;
        let named = from
            .map(|from| self.git.run(&["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", from]))
            .transpose()?;
        let branch = named.filter(|name| name.starts_with("refs/heads/"));
        let starts_off_base = from.is_some() && branch.is_none();
        let base = match branch {
            Some(branch) => branch,
            None => self.git.branch()?.unwrap_or_default(),
        };
        let inherited = successor_of.map(|id| self.last_save_of(slug, id)).transpose()?.flatten();
        Ok(Tree {
            slug: slug.into(),
            base,
            start,
            starts_off_base,
            host: host.map(String::from),
            id: successor_of.map_or_else(|| text::token(12), String::from),
            port: inherited.as_ref().and_then(|save| save.port()),
            inherits: inherited.map(|save| save.number),
            ..Tree::default()
        })
    }

    /// Makes the worktree that `tree` describes. `add_work` is given it while it is still a draft.
    pub(super) fn build(&self, tree: Tree, add_work: impl FnOnce(&Tree) -> Result<()>) -> Result<Tree> {
        let (slug, lock) = (tree.slug.clone(), self.lock()?);
        self.discard_if_abandoned(&lock, &slug)?;
        self.ensure_free(&slug)?;
        let draft = self.take_draft(&lock, &tree.start);
        // The slow part runs beside other commands.
        drop(lock);
        let built = draft.and_then(|mut draft| {
            let tree = self.fill(&mut draft, tree)?;
            add_work(&tree)?;
            self.place(&draft, tree)
        });
        // Whatever is left of the draft goes with this.
        let cleared = self.lock();
        built
            .and_then(|()| cleared.and_then(|_| self.find_any(&slug)))
            .with_context(|| format!("{slug} was not created"))
    }

    fn find_any(&self, slug: &str) -> Result<Tree> {
        self.all_trees().into_iter().find(|tree| tree.slug == slug).context("another command has removed it")
    }

    fn ensure_free(&self, slug: &str) -> Result<()> {
        let link = self.link(slug);
        let taken = folders::exists(&link) || self.find_any(slug).is_ok();
        ensure!(!taken, "{} already exists; choose another slug, or run `orca-worktree list`", link.display());
        let folder = self.storage.trees().join(slug);
        ensure!(!folders::exists(&folder), "{} already exists; move it away, or choose another slug", folder.display());
        ensure!(
            self.git.commit_id(&own_branch(slug))?.is_none(),
            "the branch orca-{slug} already exists; choose another slug"
        );
        ensure!(self.can_hold_links(), ".orca is a link to somewhere else; remove the link");
        Ok(())
    }

    pub fn is_free(&self, slug: &str) -> bool {
        self.ensure_free(slug).is_ok()
    }

    fn fill(&self, draft: &mut Draft, tree: Tree) -> Result<Tree> {
        let mut tree = Tree { path: draft.files.clone(), admin: draft.admin.clone(), ..tree };
        let includes = self.includes()?;
        draft.fill(&tree.start, &includes)?;
        if !includes.is_empty() {
            draft.add_includes(&includes, &self.storage.trees().join(&tree.slug))?;
            let mut status = draft.git().status(true)?;
            status.retain(|entry| matches!(entry.on_disk, OnDisk::Untracked | OnDisk::Ignored));
            tree.note_made(&status)?;
            // An agent may take `.env` out of `.gitignore`, so single ignored files are listed too.
            let paths = status.into_iter().map(|entry| entry.path);
            tree.copied.extend(paths.filter(|path| path.to_str().is_some_and(|name| !name.ends_with('/'))));
        }
        draft.git().run(&["symbolic-ref", "HEAD", &own_branch(&tree.slug)])?;
        Ok(tree)
    }

    /// Writes all that names the tree's final place, so that only renames are left.
    fn place(&self, draft: &Draft, mut tree: Tree) -> Result<()> {
        let (lock, folder) = (self.lock()?, self.storage.trees().join(&tree.slug));
        self.ensure_free(&tree.slug)?;
        let mut names = (0..).map(|n| if n == 0 { tree.slug.clone() } else { format!("{}{n}", tree.slug) });
        let admin_name = names.find(|name| !self.common.join("worktrees").join(name).exists()).unwrap_or_default();
        tree.number = self.all_trees().last().map_or(0, |last| last.number) + 1;
        tree.port = Some(ports::claim(tree.port, &[&draft.files, &folder])?);
        tree.write_record()?;
        files::write(&draft.admin.join("gitdir"), format!("{}\n", folder.join(".git").display()))?;
        files::write(&scripts::setup_lock(&draft.admin), "")?;
        draft.link_to_git(&self.common.join("worktrees").join(&admin_name))?;
        self.exclude_links()?;
        self.keep_reserve();
        let Tree { slug, start, .. } = tree;
        self.carry_out(&lock, Plan::Place(Placing { slug, start, draft: draft.name.clone(), admin: admin_name }))
    }

    /// Hands over a tree that awaited its set-up. All that is in it by now is not work.
    pub(super) fn open_tree(&self, tree: &Tree) -> Result<Tree> {
        let lock = self.lock()?;
        let tree =
            self.find_any(&tree.slug).ok().filter(|now| now.id == tree.id).context("another command has removed it")?;
        tree.note_after_setup(true)?;
        Tree { stage: Stage::Ready, ..tree.clone() }.write_record()?;
        self.carry_out(&lock, Plan::Open(Opening { slug: tree.slug.clone() }))?;
        self.tree(&tree.slug)
    }

    fn discard_if_abandoned(&self, lock: &Lock, slug: &str) -> Result<()> {
        let unready = self.find_any(slug).ok().filter(|tree| tree.stage == Stage::AwaitsSetup);
        unready.map_or(Ok(()), |tree| self.discard(lock, &tree))
    }
}

impl Placing {
    pub(super) fn begin(&self, repo: &Repo, lock: &Lock) -> Result<()> {
        lock.update_ref(&repo.git, &["-m", "orca-worktree create", &own_branch(&self.slug), &self.start, ""])
    }

    pub(super) fn finish(&self, repo: &Repo) -> Result<()> {
        let files = draft::files_of(repo, &self.draft);
        if files.exists() {
            if repo.git.commit_id(&own_branch(&self.slug))?.as_ref() != Some(&self.start) {
                return Ok(());
            }
            folders::rename(&files, &repo.storage.trees().join(&self.slug))?;
        }
        if repo.private(&self.draft).exists() {
            folders::rename(&repo.private(&self.draft), &repo.common.join("worktrees").join(&self.admin))?;
        }
        Opening { slug: self.slug.clone() }.finish(repo)
    }
}

impl Opening {
    pub(super) fn finish(&self, repo: &Repo) -> Result<()> {
        let Some(tree) = repo.find(&self.slug).filter(Tree::is_present) else { return Ok(()) };
        if let Some(save) = tree.inherits {
            repo.bring_back_kept(&tree, save)?;
        }
        repo.make_link(&tree)
    }
}
