//! Real Helm and kubectl against the real API server, and the operator with no rights but the chart's.

use std::fs;

use anyhow::Result;
use nodetide_e2e::{
    cloud::{Group, Provider},
    kubelet::Fate,
    operator::Launch,
    resources::{CONFIG, policy, policy_url},
    tools::KUBECTL,
    workloads::App,
    world::{World, repository},
};
use serde_json::{Value, json};

use crate::{HELM, render, run, run_aside};

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/autoscalerconfigs.nodetide.io";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/nodetide/deployments/nodetide";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/nodetide/leases/nodetide";

async fn helm(world: &World, arguments: &str) -> Result<String> {
    run_aside(world.plane.command(HELM)?, &format!("{arguments} --namespace=nodetide")).await
}

/// Installs the chart for one group. Its own pods are left out: the test runs the replicas as processes.
async fn install(world: &World) -> Result<String> {
    let values = json!({
        "replicas": 0,
        "config": {"spec": {"scaleDown": {"unneededTime": "1s", "delayAfterAdd": "1s"}}},
        "policies": {"general": policy(Provider::Aws, "general", json!({}))["spec"]},
    });
    let file = world.plane.directory().join("values.json");
    fs::write(&file, values.to_string())?;
    let arguments = format!("--values={}", file.display());
    helm(world, &format!("install nodetide charts/nodetide --create-namespace {arguments}")).await?;
    Ok(arguments)
}

#[tokio::test]
async fn the_charts_rights_suffice_and_its_crds_are_upgraded_and_kept() -> Result<()> {
    let world = World::start_without_crds().await?;
    world.add(Group::new(Provider::Aws, "general")).await?;
    let values = install(&world).await?;
    scale_and_fail_over(&world).await?;
    for (verb, resource) in
        [("delete", "pods"), ("patch", "pods"), ("delete", "nodes"), ("list", "secrets"), ("patch", "ngp")]
    {
        let arguments = ["auth", "can-i", verb, resource, "--as=system:serviceaccount:nodetide:nodetide"];
        assert!(world.plane.kubectl(&arguments).await.is_err(), "it may {verb} {resource}");
    }

    let next = world.plane.directory().join("next");
    run(std::process::Command::new("cp").arg("-R").arg(repository("charts/nodetide")).arg(&next))?;
    let file = next.join("crds/autoscalerconfigs.nodetide.io.yaml");
    fs::write(&file, fs::read_to_string(&file)?.replacen("    - asc\n", "    - asc\n    - next\n", 1))?;
    helm(&world, &format!("upgrade nodetide {} {values} --set=config.spec.mode=DryRun", next.display())).await?;
    assert_eq!(world.api.get(CRD).await?["spec"]["names"]["shortNames"], json!(["asc", "next"]));
    assert_eq!(world.api.get(CONFIG).await?["spec"]["mode"], "DryRun");
    assert_eq!(world.api.get(&policy_url("general")).await?["status"]["groups"][0]["target"], 1);

    world.apply(&policy(Provider::Aws, "mine", json!({}))).await?;
    helm(&world, "uninstall nodetide").await?;
    assert!(world.api.get(DEPLOYMENT).await.is_err());
    assert_eq!(world.api.get(CRD).await?["metadata"]["deletionTimestamp"], Value::Null);
    world.api.get(&policy_url("mine")).await?;
    assert_eq!(world.cloud.sizes(), [1]);
    world.finish()
}

/// One replica grows the group and hands over; the other drains a node. Neither is ever refused.
async fn scale_and_fail_over(world: &World) -> Result<()> {
    let kubeconfig = Some(world.plane.kubeconfig_for("nodetide", "nodetide").await?);
    let launch = Launch { leader_elect: true, kubeconfig, arguments: vec!["--lease-namespace=nodetide".to_owned()] };
    let first = world.launch(&launch)?;
    world.until_condition(&policy_url("general"), "Ready", "True").await?;
    let second = world.launch(&launch)?;
    world.apply(&App::one_per_node("filler").deployment(2)).await?;
    world.until_running("filler", 2).await?;
    world.apply(&App::new("web", "200m", "64Mi").deployment(2)).await?;
    world.until_running("web", 2).await?;
    world.until_event("TriggeredScaleUp").await?;

    let leader = world.api.get(LEASE).await?["spec"]["holderIdentity"].clone();
    first.terminate().await?;
    let has_passed =
        |lease: &Value| lease["spec"]["holderIdentity"].is_string() && lease["spec"]["holderIdentity"] != leader;
    world.until_object(LEASE, "the standby leads", has_passed).await?;
    world.scale("filler", 0).await?;
    world.until_sizes(&[1]).await?;
    world.until_running("web", 2).await?;
    assert!(!world.kubelet.departed(Fate::Evicted).is_empty());
    second.terminate().await?;
    let logs = (first.log() + &second.log()).to_lowercase();
    assert!(!logs.contains("forbidden"), "{logs}");
    Ok(())
}

#[tokio::test]
async fn the_kustomize_base_applies_and_its_pods_meet_the_restricted_profile() -> Result<()> {
    let world = World::start_without_crds().await?;
    run_aside(world.plane.command(KUBECTL)?, "apply -k config").await?;
    // The namespace enforces the profile, so a pod that breaks it would never be created.
    let pods = "/api/v1/namespaces/nodetide/pods";
    world
        .until_object(pods, "both pods are admitted", |list| list["items"].as_array().is_some_and(|it| it.len() == 2))
        .await?;
    run_aside(world.plane.command(KUBECTL)?, "diff -k config").await?;
    run_aside(world.plane.command(KUBECTL)?, "wait --for=condition=Established crd --all").await?;
    crate::docs::check_against(&world).await?;
    world.finish()
}

#[test]
fn identities_reach_the_service_account_and_the_pod() -> Result<()> {
    let rendered = render(&["--set=aws.roleArn=arn:aws:iam::1:role/r,azure.clientId=c"])?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    let of = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let expected =
        json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/r", "azure.workload.identity/client-id": "c"});
    assert_eq!(of("ServiceAccount")["metadata"]["annotations"], expected);
    assert_eq!(of("Deployment")["spec"]["template"]["metadata"]["labels"]["azure.workload.identity/use"], "true");
    Ok(())
}

#[test]
fn each_right_to_change_pods_has_a_value_of_its_own() -> Result<()> {
    for (value, expected) in [
        ("rbac=null", json!(["list", "watch"])),
        ("rbac.startNewPodFirst=true", json!(["list", "watch", "get", "patch"])),
        ("rbac.forceAfter=true", json!(["list", "watch", "delete"])),
    ] {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&render(&["--set", value])?)?;
        let role = objects.iter().find(|object| object["kind"] == "ClusterRole").unwrap();
        let mut verbs = Vec::new();
        for rule in role["rules"].as_array().unwrap() {
            if rule["resources"].as_array().unwrap().contains(&json!("pods")) {
                verbs.extend(rule["verbs"].as_array().unwrap());
            }
        }
        assert_eq!(json!(verbs), expected, "{value}");
    }
    Ok(())
}

#[test]
fn the_chart_is_lint_free_and_refuses_bad_values_by_name() -> Result<()> {
    run(HELM.command()?.args(["lint", "--strict", "charts/nodetide"]))?;
    for (value, named) in [
        ("replicaz=2", "replicaz"),
        ("log.format=xml", "format"),
        ("rbac.forceAfter=48h", "forceAfter"),
        ("aws.roleArn=r", "roleArn"),
        ("config.spec.Mode=DryRun", "Mode"),
        ("config.spec.mode=dryrun", "mode"),
        ("config.spec.scaleDown.drain.skipNodes=true", "skipNodes"),
        ("config.spec.scaleDown.budgets[0].node=0", "node"),
        ("policies.general.minsize=3", "minsize"),
        ("policies.general.aws.tag.team=a", "tag"),
        ("resources.limit.memory=1Gi", "limit"),
        ("tolerations[0].efect=NoSchedule", "efect"),
        ("affinity.nodeAffinity.required=x", "required"),
        ("env[0].valueFrom.secretRef.name=x", "secretRef"),
        ("image.pullSecrets[0].nam=x", "nam"),
    ] {
        let error = render(&["--set", value]).unwrap_err().to_string();
        let (_, complaint) = error.split_once("failed:").unwrap();
        assert!(complaint.contains(named), "{error}");
    }
    Ok(())
}

#[test]
fn free_form_maps_amounts_and_nulls_pass_the_schema() -> Result<()> {
    let values = [
        "global.anything.at=all",
        "podAnnotations.any=text,podLabels.any=text,nodeSelector.any=text,serviceAccount.annotations.any=text",
        "policies.general.aws.tags.any=text,policies.general.template.labels.any=text",
        "config.spec.limits.resources.cpu=100,config.spec.limits.resources.memory=8Ti",
        "resources.requests.cpu=1,resources.limits.memory=null,config.spec.mode=null,policies.general.maxSize=null",
        "env[0].name=A,env[0].valueFrom.secretKeyRef.name=b,env[0].valueFrom.secretKeyRef.key=c",
    ];
    render(&["--set", &values.join(",")]).map(drop)
}
