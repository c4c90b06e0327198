//! The cases of the example plugins, which show that the stand-in does as an API server would.

use berth_tests::*;

use super::{assert_has, offline};

#[tokio::test]
async fn every_example_s_cases_pass_offline_and_on_a_real_api_server() {
    let entries = repository().join("plugins").read_dir().unwrap().map(|it| it.unwrap().path());
    let examples = Vec::from_iter(entries.filter(|path| path.join("sample.yaml").exists()));
    assert!(examples.len() >= 8, "{examples:?}");
    for example in examples {
        let module = module_path(example.file_name().unwrap().to_str().unwrap());
        let test = offline(["test", "tests", "--settings", "settings.yaml", "--module"]);
        let test = test.arg(module).current_dir(example);
        for flags in [&[][..], &["--cluster"]] {
            let process = test.clone().args(flags).spawn();
            // The first run compiles the module.
            eventually_within(seconds(600), "the cases", async || process.exit_status().is_some())
                .await;
            assert_has(&process.wait().await.success(), &[" passed, 0 failed"]);
        }
    }
}
