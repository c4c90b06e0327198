//! One suite for the SDKs of all languages. README.md says what the plugins do.

mod children;
mod language;
mod mapping;
mod missing_tools;
mod probes;
mod projecting;
mod reach;
mod sample;
mod webhooks;

/// Makes a test of each story in each language, such as `go::a_foo_gets_its_deployment`.
macro_rules! conformance {
    ([$($language:ident),*] $stories:tt) => { $(conformance!($language $stories);)* };
    ($language:ident [$($topic:ident::$story:ident,)*]) => {
        mod $language {
            static LANGUAGE: crate::language::Language =
                crate::language::Language::new(stringify!($language));
            $(
                #[tokio::test]
                async fn $story() {
                    crate::$topic::$story(&LANGUAGE).await;
                }
            )*
        }
    };
}

conformance!([rust, go, python, ts] [
    sample::a_foo_keeps_a_deployment_from_creation_to_deletion,
    sample::the_status_follows_the_deployment_and_is_written_only_when_it_changes,
    sample::a_stranger_s_deployment_is_left_alone_until_it_goes,
    probes::cache_reads_give_every_page_and_subscribe,
    probes::each_write_and_live_read_arrives_with_its_log_line_and_event,
    probes::any_text_is_applied_and_read_intact,
    probes::a_key_sees_its_previous_object_and_its_requeue,
    probes::a_finalizer_holds_the_object_and_then_the_key_is_gone,
    probes::errors_and_panics_fail_their_own_key_with_their_message,
    probes::a_bad_config_is_refused_with_the_plugin_s_message,
    children::a_child_is_made_once_and_then_kept_without_a_write,
    children::a_child_is_replaced_only_on_request_and_a_refusal_has_its_causes,
    reach::a_handler_gets_the_request_and_its_caller_and_hides_its_failure,
    reach::the_language_s_own_client_reaches_granted_hosts_and_no_other,
    reach::conditions_metrics_readiness_and_an_event_about_another_object,
    reach::children_go_to_members_and_get_no_owner_reference_on_request,
    reach::a_declared_controller_runs_with_its_parameters,
    reach::an_extra_rule_needs_its_grant,
    reach::an_absent_object_and_what_the_sandbox_lacks_are_told_as_such,
    mapping::functions_give_keys_and_index_values_and_objects_are_updated_and_swept,
    mapping::a_single_instance_counts_its_own_writes_and_reads_within_its_role,
    projecting::a_projection_gives_only_the_named_fields,
    webhooks::webhooks_get_the_operation_both_objects_the_user_and_the_dry_run_flag,
    webhooks::webhooks_read_their_caches_and_deny_with_a_message_or_causes,
    webhooks::webhooks_that_err_or_panic_fail_that_request_alone,
    webhooks::mutating_webhooks_change_only_what_they_mean_to,
    webhooks::webhooks_are_registered_with_each_option,
    webhooks::webhooks_convert_between_all_versions_and_keep_every_digit,
    webhooks::only_an_optional_conversion_runs_without_a_grant_of_webhooks,
]);
