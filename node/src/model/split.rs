//! How a tab is divided into panes.

use rove_proto::ids::LeafId;
pub(crate) use rove_proto::states::Orientation;
use rove_runtime::prelude::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Split {
    root: Pane,
    pub active: LeafId,
    /// How many panes there have ever been, so that no id is used twice.
    made: u32,
    /// The panes that close when their program ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fleeting: Vec<LeafId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Pane {
    /// One terminal.
    Leaf { id: LeafId, title: Option<String> },
    /// Two or more panes, side by side or stacked.
    Group { orientation: Orientation, children: Vec<Pane> },
}

impl Default for Split {
    fn default() -> Self {
        Self { root: Pane::leaf(LeafId::own()), active: LeafId::own(), made: 1, fleeting: Vec::new() }
    }
}

impl Split {
    /// The panes in order, from the top left.
    pub(crate) fn leaves(&self) -> Vec<LeafId> {
        self.root.leaves()
    }

    pub(crate) fn is_divided(&self) -> bool {
        !self.root.is(&LeafId::own())
    }

    pub(crate) fn next_leaf(&self) -> LeafId {
        format!("leaf-{}", self.made + 1).into()
    }

    /// Puts [`Self::next_leaf`] after `beside`, and makes it the active pane.
    pub(crate) fn open(&mut self, beside: &LeafId, orientation: Orientation) {
        self.active = self.next_leaf();
        self.made += 1;
        self.root.insert(beside, orientation, &self.active);
    }

    /// Closes a pane, unless it is the last one.
    pub(crate) fn close(&mut self, leaf: &LeafId) {
        let place = self.leaves().iter().position(|other| other == leaf).unwrap_or(0);
        self.root.remove(leaf);
        self.fleeting.retain(|other| other != leaf);
        if self.active == *leaf
            && let Some(neighbour) = self.leaves().into_iter().nth(place.saturating_sub(1))
        {
            self.active = neighbour;
        }
    }

    pub(crate) fn title(&self, leaf: &LeafId) -> Option<&str> {
        self.root.title(leaf)
    }

    /// Into how many parts the tab's width or height would be cut for its smallest pane.
    pub(crate) fn divisor_after_opening(&self, orientation: Orientation) -> u32 {
        let mut after = self.clone();
        after.open(&self.active, orientation);
        after.root.divisor(orientation)
    }

    pub(crate) fn rename(&mut self, leaf: &LeafId, title: Option<&str>) {
        self.root.rename(leaf, title);
    }

    /// Adds the tab's own pane back if it was closed, for when the tab's program starts again.
    pub(crate) fn with_own(mut self) -> Self {
        if !self.leaves().contains(&LeafId::own()) {
            let children = vec![Pane::leaf(LeafId::own()), self.root];
            self.root = Pane::Group { orientation: Orientation::Row, children };
        }
        self
    }

    pub(crate) fn view(&self) -> Option<pb::Split> {
        self.is_divided().then(|| pb::Split { active_leaf_id: self.active.to_string(), root: Some(self.root.view()) })
    }
}

impl Pane {
    fn leaf(id: LeafId) -> Self {
        Self::Leaf { id, title: None }
    }

    fn is(&self, leaf: &LeafId) -> bool {
        matches!(self, Self::Leaf { id, .. } if id == leaf)
    }

    fn leaves(&self) -> Vec<LeafId> {
        match self {
            Self::Leaf { id, .. } => vec![id.clone()],
            Self::Group { children, .. } => children.iter().flat_map(Self::leaves).collect(),
        }
    }

    fn title(&self, leaf: &LeafId) -> Option<&str> {
        match self {
            Self::Leaf { id, title } => title.as_deref().filter(|_| id == leaf),
            Self::Group { children, .. } => children.iter().find_map(|child| child.title(leaf)),
        }
    }

    fn divisor(&self, along: Orientation) -> u32 {
        let Self::Group { orientation, children } = self else { return 1 };
        let own = if *orientation == along { children.len() as u32 } else { 1 };
        own * children.iter().map(|child| child.divisor(along)).max().unwrap_or(1)
    }

    fn insert(&mut self, beside: &LeafId, wanted: Orientation, new: &LeafId) {
        match self {
            Self::Leaf { id, .. } if id == beside => {
                *self = Self::Group { orientation: wanted, children: vec![self.clone(), Self::leaf(new.clone())] };
            }
            Self::Leaf { .. } => {}
            Self::Group { orientation, children } => match children.iter().position(|child| child.is(beside)) {
                Some(place) if *orientation == wanted => children.insert(place + 1, Self::leaf(new.clone())),
                _ => children.iter_mut().for_each(|child| child.insert(beside, wanted, new)),
            },
        }
    }

    fn remove(&mut self, leaf: &LeafId) {
        let Self::Group { children, .. } = self else { return };
        children.retain(|child| !child.is(leaf));
        children.iter_mut().for_each(|child| child.remove(leaf));
        if let [only] = &children[..] {
            *self = only.clone();
        }
    }

    fn rename(&mut self, leaf: &LeafId, new: Option<&str>) {
        match self {
            Self::Leaf { id, title } if id == leaf => *title = new.map(str::to_owned),
            Self::Leaf { .. } => {}
            Self::Group { children, .. } => children.iter_mut().for_each(|child| child.rename(leaf, new)),
        }
    }

    fn view(&self) -> pb::SplitNode {
        match self {
            Self::Leaf { id, title } => {
                let leaf = pb::SplitLeaf { id: id.to_string(), title: title.clone(), own: *id == LeafId::own() };
                pb::SplitNode { kind: "leaf".into(), leaf: Some(leaf), ..Default::default() }
            }
            Self::Group { orientation, children } => pb::SplitNode {
                kind: "group".into(),
                leaf: None,
                orientation: Some(variant_name(orientation)),
                children: children.iter().map(Self::view).collect(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panes_keep_their_order_and_a_group_of_one_dissolves() {
        let (mut split, leaf) = (Split::default(), |number: u32| LeafId::from(format!("leaf-{number}")));
        split.open(&leaf(1), Orientation::Row);
        split.open(&leaf(1), Orientation::Row);
        split.open(&leaf(3), Orientation::Column);
        assert_eq!(split.leaves(), [1, 3, 4, 2].map(leaf));
        assert_eq!(split.root.view().children.len(), 3);

        split.close(&leaf(4));
        assert_eq!(split.active, leaf(3));
        split.close(&leaf(1));
        split.close(&leaf(3));
        assert_eq!((&split.root, split.is_divided()), (&Pane::leaf(leaf(2)), true));

        let mut split = split.with_own();
        split.close(&leaf(2));
        assert_eq!((split.view(), split.next_leaf()), (None, leaf(5)));
    }
}
