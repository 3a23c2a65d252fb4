//! Names for branches and worktree folders. No I/O.

use rove_runtime::prelude::*;
use sha1::{Digest, Sha1};

const MAX_SLUG: usize = 32;
const MAX_FOLDER_NAME: usize = 200;
const UNTITLED: &str = "new-task";
/// Common trunk names, which say nothing about a repository's naming style.
const TRUNKS: [&str; 6] = ["HEAD", "main", "master", "develop", "trunk", "gh-pages"];
const TYPES: [&str; 13] =
    ["feat", "feature", "fix", "bugfix", "hotfix", "chore", "docs", "refactor", "test", "perf", "ci", "build", "style"];
const ANIMALS: &str = "alpaca avocet badger beaver bison bittern bobcat camel caribou cheetah civet condor cougar \
    coyote crane curlew dingo dolphin dormouse dugong eagle egret eland elk ermine falcon ferret finch gannet gazelle \
    gecko gibbon gopher grouse hare hedgehog heron ibex ibis iguana impala jackal jaguar kestrel kiwi koala lapwing \
    lemur leopard llama lynx macaw magpie manatee marmot marten meerkat mink moose narwhal newt ocelot okapi oriole \
    oryx osprey otter panda pelican penguin pika plover puffin puma quail quokka raven robin salmon seal serval \
    sparrow stoat stork swift tapir tern toucan turtle vicuna vole walrus weasel wombat wren yak zebra";
const ACCENTS: [(&str, &str); 23] = [
    ("àáâãäåāăąạảấầẩẫậắằẳẵặ", "a"),
    ("çćĉċč", "c"),
    ("ďđð", "d"),
    ("èéêëēĕėęěẹẻẽếềểễệ", "e"),
    ("ĝğġģ", "g"),
    ("ĥħ", "h"),
    ("ìíîïĩīĭįıỉị", "i"),
    ("ĵ", "j"),
    ("ķ", "k"),
    ("ĺļľł", "l"),
    ("ñńņň", "n"),
    ("òóôõöøōŏőơọỏốồổỗộớờởỡợ", "o"),
    ("ŕŗř", "r"),
    ("śŝşšș", "s"),
    ("ţťț", "t"),
    ("ùúûüũūŭůűųưụủứừửữự", "u"),
    ("ŵ", "w"),
    ("ýÿŷỳỵỷỹ", "y"),
    ("źżž", "z"),
    ("æ", "ae"),
    ("œ", "oe"),
    ("ß", "ss"),
    ("þ", "th"),
];

/// A name for a new branch, in the style of the `existing` ones, that clashes with neither them nor the `held` ones.
pub(super) fn branch_name(title: Option<&str>, task_id: &str, existing: &[String], held: &[String]) -> String {
    free_name(stem(title, task_id, existing), existing, held)
}

pub(super) fn stem(title: Option<&str>, task_id: &str, existing: &[String]) -> String {
    match title.map(str::trim).filter(|title| !title.is_empty()).map(words) {
        None => UNTITLED.to_owned(),
        Some(words) if words.is_empty() => {
            let id = self::words(task_id).concat();
            format!("task-{}", &id[id.len().saturating_sub(6)..])
        }
        Some(words) => styled(&words, existing),
    }
}

pub(super) fn free_name(mut stem: String, existing: &[String], held: &[String]) -> String {
    let taken = || existing.iter().chain(held);
    // No suffix helps when a branch stands where the folder would go.
    if stem.split_once('/').is_some_and(|(folder, _)| taken().any(|name| name.eq_ignore_ascii_case(folder))) {
        stem = stem.replace('/', "-");
    }
    // Names are compared without case, as some file systems do.
    let is_free = |name: &String| name != "head" && !taken().any(|other| clash(name, &other.to_lowercase()));
    numbered(&stem, "-").find(is_free).unwrap_or(stem)
}

/// Whether two branches cannot both exist: git keeps `a/b` in a folder where `a` would be a file.
pub(super) fn clash(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}

/// Puts a type like `feat/` in front, if that is what most branches do.
fn styled(words: &[String], existing: &[String]) -> String {
    let (mut typed, mut bare) = (BTreeMap::<&str, usize>::new(), 0);
    for name in existing.iter().filter(|name| !TRUNKS.contains(&name.as_str())) {
        match name.split_once('/') {
            Some((kind, _)) if TYPES.contains(&kind) => *typed.entry(kind).or_default() += 1,
            Some(_) => {}
            None => bare += 1,
        }
    }
    let commonest =
        typed.iter().rev().max_by_key(|(_, count)| **count).filter(|_| typed.values().sum::<usize>() >= bare);
    match (commonest, words) {
        (None, _) => slug(words),
        (Some(_), [kind, rest @ ..]) if TYPES.contains(&kind.as_str()) && !rest.is_empty() => {
            format!("{kind}/{}", slug(rest))
        }
        (Some((kind, _)), _) => format!("{kind}/{}", slug(words)),
    }
}

/// The Latin words of `text`, in lower-case ASCII.
pub(super) fn words(text: &str) -> Vec<String> {
    let mut plain = String::new();
    for letter in text.chars().flat_map(char::to_lowercase) {
        match letter {
            'a'..='z' | '0'..='9' => plain.push(letter),
            // Combining accents and apostrophes do not end a word.
            '\u{300}'..='\u{36f}' | '\'' | '’' => {}
            _ => plain.push_str(ACCENTS.iter().find(|(forms, _)| forms.contains(letter)).map_or(" ", |(_, to)| to)),
        }
    }
    plain.split_whitespace().map(str::to_owned).collect()
}

/// As many whole words as fit, or the start of an overlong first one.
pub(super) fn slug(words: &[String]) -> String {
    let mut slug = words.join("-");
    if slug.len() > MAX_SLUG {
        slug.truncate(slug[..=MAX_SLUG].rfind('-').unwrap_or(MAX_SLUG));
    }
    slug
}

/// `stem`, then `stem` with `joint` and 2, 3 and so on.
pub(super) fn numbered(stem: &str, joint: &str) -> impl Iterator<Item = String> + use<> {
    let (stem, joint) = (stem.to_owned(), joint.to_owned());
    (1..u32::MAX).map(move |number| if number == 1 { stem.clone() } else { format!("{stem}{joint}{number}") })
}

/// Every animal in a random order, then each with `-v2`, and so on.
pub(super) fn animals() -> impl Iterator<Item = String> {
    let mut animals: Vec<_> = ANIMALS.split(' ').collect();
    fastrand::shuffle(&mut animals);
    numbered("", "-v").flat_map(move |suffix| animals.clone().into_iter().map(move |name| format!("{name}{suffix}")))
}

/// The folder for a repository's worktrees. The hash keeps repositories of the same name apart.
pub(super) fn repo_folder(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let digest = Sha1::digest(root.as_os_str().as_encoded_bytes());
    format!("{}-{}", &name[..name.floor_char_boundary(MAX_FOLDER_NAME)], hex::encode(&digest[..6]))
}

pub fn check_worktree_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && !name.starts_with('.') && (1..=MAX_FOLDER_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::new(Code::InvalidWorktreeName, format!("{name:?} cannot name a worktree")).hint(format!(
        "Use up to {MAX_FOLDER_NAME} letters, digits, dots, underscores and hyphens, with no dot in front."
    )))
}
