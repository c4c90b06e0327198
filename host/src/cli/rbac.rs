//! `berth rbac`: the least RBAC for some plugins.

use std::process::ExitCode;

use berth_kube::cluster::LeaseName;
use berth_model::descriptor::Descriptor;
use berth_model::objects::manifests::Manifest;
use berth_model::rbac::Plan;
use berth_model::settings::ServiceAccount;
use berth_model::{name, text};
use berth_runtime::{Loaded, Survey};

use super::Unusable;
use super::inputs::Inputs;
use super::options::dns_label;

const EXAMPLES: &str = "\
It needs no cluster. If a plugin cannot be loaded, it prints nothing and exits with 1.

Examples:
  berth rbac ./plugins --service-account ops/berth | kubectl apply -f -
  berth rbac ./modules ./settings -o values > rbac.yaml
  berth rbac grants/*.yaml -o values > rbac.yaml
  berth rbac ./plugins --members | kubectl --context east apply -f -";

/// Print the least RBAC that a host needs to run some plugins, or within some PluginGrants
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Whom the host runs as
    #[arg(long, value_name = "NAMESPACE/NAME", default_value = "berth/berth")]
    #[arg(value_parser = account)]
    service_account: ServiceAccount,

    /// The host's Lease [default: berth, in the namespace of its service account]
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    lease: Option<LeaseName>,

    /// Leave the Lease out, for a host without --leader-elect
    #[arg(long, conflicts_with = "lease")]
    no_lease: bool,

    /// Add what a host with --webhooks needs, even if no plugin has any
    #[arg(long, conflicts_with = "members")]
    webhooks: bool,

    /// Print what is needed in each member cluster instead
    #[arg(long, conflicts_with_all = ["lease", "no_lease", "output", "group"])]
    members: bool,

    /// What to print
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Output,

    /// The group that runs these plugins, in the chart and in PluginGrants
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    group: Option<String>,

    /// Do not read the files that configFrom names; each such key gets the value "placeholder"
    #[arg(long)]
    no_config_files: bool,

    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Output {
    /// Roles and bindings
    #[default]
    Yaml,
    /// Values for the Helm chart, which knows its own service account and Lease
    Values,
}

fn account(text: &str) -> Result<ServiceAccount, &'static str> {
    let parts = text.split_once('/');
    let valid = parts.filter(|(at, name)| name::is_dns_label(at) && name::is_dns_subdomain(name));
    let (namespace, name) = valid.ok_or("expected NAMESPACE/NAME, such as ops/berth")?;
    Ok(ServiceAccount { namespace: namespace.into(), name: name.into() })
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        let Some(mut plan) = plan(&args).await? else { return Ok(ExitCode::FAILURE) };
        let host = &args.service_account;
        super::print(&match args.output {
            Output::Values => plan.values(args.group.as_deref()),
            Output::Yaml if args.members => plan.member_manifests(host),
            Output::Yaml => {
                let LeaseName { namespace, name } = args.lease.unwrap_or_default();
                let namespace = namespace.as_ref().unwrap_or(&host.namespace);
                if !args.no_lease {
                    plan.add_lease(namespace, &name);
                }
                if plan.has_webhooks || args.webhooks {
                    plan.add_webhooks(namespace, &name);
                }
                plan.manifests(host)
            }
        });
        Ok(ExitCode::SUCCESS)
    })
}

/// None if a plugin is refused: applying a part of the rules would take the rest from a running host.
async fn plan(args: &Args) -> Result<Option<Plan>, Unusable> {
    let (mut listing, mut manifests) = args.inputs.read(!args.no_config_files)?;
    if args.group.is_some() && args.output != Output::Values && manifests.grants.is_empty() {
        Err("--group is for the chart, or for PluginGrants; add `-o values`")?;
    }
    let group = args.group.as_deref().unwrap_or_default();
    for Manifest { name, spec: (grantee, _), .. } in
        manifests.grants.extract_if(.., |it| it.spec.0.group != group)
    {
        eprintln!(
            "warning: left out the PluginGrant {name}, whose group is {:?}; see --group",
            grantee.group
        );
        listing.plugins.remove(&name);
    }
    let survey = Survey::of(&args.inputs.sandbox.start()?, listing, false).await;
    for problem in survey.problems.iter().chain(&survey.unused) {
        eprintln!("warning: {}", text::printable(problem));
    }
    if survey.plugins.is_empty() && manifests.grants.is_empty() {
        Err(
            "no plugins found; name the directories that hold NAME.wasm and NAME.yaml, or files of PluginGrants",
        )?;
    }
    let (mut plan, mut complete) = (Plan::default(), true);
    for Manifest { name, spec: (grantee, granted), .. } in &manifests.grants {
        plan.add_grant(&grantee.namespace);
        if !survey.plugins.contains_key(name) {
            plan.add_plugin(&Descriptor::default(), granted, true);
        }
    }
    for (name, loaded) in &survey.plugins {
        match loaded {
            Ok(Loaded { descriptor, settings, module, .. }) => {
                // The next release of a Plugin may use all of its grant.
                plan.add_plugin(
                    descriptor,
                    settings,
                    module.imports_declare() || settings.sources.is_some(),
                );
            }
            Err(fault) => {
                eprintln!("error: plugin {name:?}: {}", text::printable(&fault.message));
                complete = false;
            }
        }
    }
    Ok(complete.then_some(plan))
}
