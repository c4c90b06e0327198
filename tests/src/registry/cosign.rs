//! Signing with the real cosign, offline.

use crate::{Command, Scratch, tool, tools_dir};

/// One version of cosign, with a key of its own.
pub struct Cosign {
    version: u8,
    scratch: Scratch,
}

impl Cosign {
    /// `version` is 2 or 3.
    pub async fn generate(version: u8) -> Self {
        let this = Self { version, scratch: super::scratch() };
        this.command().arg("generate-key-pair").run().await.success();
        this
    }

    fn command(&self) -> Command {
        let program = match self.version {
            2 => Command::new(tools_dir().with_file_name("older").join("bin/cosign")),
            _ => tool("cosign"),
        };
        program.env("COSIGN_PASSWORD", "").current_dir(self.scratch.path())
    }

    /// As PEM.
    pub fn public_key(&self) -> String {
        std::fs::read_to_string(self.scratch.path().join("cosign.pub"))
            .expect("cosign has written it")
    }

    pub async fn sign(&self, reference: &str) {
        self.offline("sign", reference).run().await.success();
    }

    /// Attaches a statement that is no approval, as a scanner does.
    pub async fn attest(&self, reference: &str) {
        crate::write_atomically(&self.scratch.path().join("scan.json"), r#"{"passed": false}"#);
        self.offline("attest", reference)
            .args(["--predicate=scan.json", "--type=https://example.com/scan"])
            .run()
            .await
            .success();
    }

    fn offline(&self, verb: &str, reference: &str) -> Command {
        let command =
            self.command().args([verb, "--key=cosign.key", "--tlog-upload=false", "--yes"]);
        command
            .args((self.version > 2).then_some("--use-signing-config=false"))
            .arg(reference.trim_start_matches("oci://"))
    }
}
