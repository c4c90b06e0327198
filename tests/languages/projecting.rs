//! A watch that names its fields.

use berth_tests::*;

use crate::language::Language;
use crate::probes::{prepared, probe, wait_for_status};

pub async fn a_projection_gives_only_the_named_fields(language: &Language) {
    let cluster = prepared().await;
    let _host = language.projecting(&cluster).await.start_ready().await;
    for deed in ["this", "that"] {
        probe(&cluster, "p", deed, "unseen").await;
        wait_for_status(&cluster, "p", &json!({"spec": {"do": deed}})).await;
    }
}
