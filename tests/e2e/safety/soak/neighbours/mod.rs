//! What goes on around a controller. Kubernetes' own controllers are at work throughout.

mod copier;
mod deleter;
mod editor;
mod outage;
mod restorer;

use super::world::World;

#[derive(Clone, Copy, Debug)]
pub enum Act {
    CopyChildren,
    HandChildrenOver,
    LoseAndRestoreNamespaces,
    EditFields,
    MistypeSelector,
    MistypeSelectorAndRestart,
    DeleteOwners,
    DeleteOwnersWhileHostIsDown,
    DeselectOwners,
    OrphanChildren,
    StopHost,
    StallLink,
}

pub const ACTS: [Act; 12] = [
    Act::CopyChildren,
    Act::HandChildrenOver,
    Act::LoseAndRestoreNamespaces,
    Act::EditFields,
    Act::MistypeSelector,
    Act::MistypeSelectorAndRestart,
    Act::DeleteOwners,
    Act::DeleteOwnersWhileHostIsDown,
    Act::DeselectOwners,
    Act::OrphanChildren,
    Act::StopHost,
    Act::StallLink,
];

impl Act {
    /// Every act leaves each team with an owner of each kind.
    pub async fn play(self, world: &mut World) {
        match self {
            Self::CopyChildren => copier::copy_children(world).await,
            Self::HandChildrenOver => copier::hand_children_over(world).await,
            Self::LoseAndRestoreNamespaces => restorer::lose_and_restore_namespaces(world).await,
            Self::EditFields => editor::edit_fields(world).await,
            Self::MistypeSelector => editor::mistype_selector(world, false).await,
            Self::MistypeSelectorAndRestart => editor::mistype_selector(world, true).await,
            Self::DeleteOwners => deleter::delete_owners(world, false).await,
            Self::DeleteOwnersWhileHostIsDown => deleter::delete_owners(world, true).await,
            Self::DeselectOwners => editor::deselect_owners(world).await,
            Self::OrphanChildren => deleter::orphan_children(world).await,
            Self::StopHost => outage::stop_host(world).await,
            Self::StallLink => outage::stall_link(world).await,
        }
    }
}
