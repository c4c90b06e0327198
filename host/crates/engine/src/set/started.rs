//! The watches that reads start.

use std::sync::Arc;

use berth_model::descriptor::Watch;

use super::ControllerSet;
use crate::rights;
use crate::view::View;

const MAX_STARTED: usize = 128;

impl ControllerSet {
    /// The positions and views of the watches that reads have started.
    pub fn started(&self) -> impl Iterator<Item = (usize, &View)> {
        self.views.iter().enumerate().skip(self.descriptor.watches.len())
    }

    /// Gives the position of `watch`, which runs from now on for as long as the set does.
    pub async fn start_watch(self: &Arc<Self>, watch: Watch) -> Result<usize, String> {
        let view = View::new(watch, false, self.confinement.clone());
        // The informer will list with the host's rights.
        rights::require(self, &view).await?;
        let _alone = self.aligning.lock();
        if let Some((position, _)) = self.started().find(|(_, it)| it.watch == view.watch) {
            return Ok(position);
        }
        if self.started().count() >= MAX_STARTED {
            return Err(format!("reads have started {MAX_STARTED} watches already"));
        }
        let position = self.views.push(view);
        self.subscribe(&self.environment.cluster);
        Ok(position)
    }
}
