//! The provider against moto, an AWS emulator that others wrote, as a check on our reading of the wire format.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use nodetide_e2e::{
    process::{Port, Process, Scratch},
    tools::cache_directory,
};
use url::form_urlencoded::Serializer;

use super::*;

const VERSION: &str = "5.2.7";

/// The server's executable, which is installed from PyPI on first use.
fn install() -> Result<PathBuf> {
    let cache = cache_directory()?;
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("moto.lock"))?;
    lock.lock()?;
    let home = cache.join(format!("moto-{VERSION}"));
    let complete = home.join("complete");
    if !complete.exists() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&home))
            .context("moto needs Python 3 with its venv module")?;
        // The `server` extra would pull in what every other service needs too.
        let packages = [&format!("moto=={VERSION}"), "flask==3.*", "flask-cors==6.*"];
        run(Command::new(home.join("bin/pip")).args(["install", "--quiet", "--no-compile"]).args(packages))?;
        File::create(complete)?;
    }
    Ok(home.join("bin/moto_server"))
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("starting {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

async fn wait_for(server: &mut Process, port: &Port) -> Result<()> {
    for _ in 0..1200 {
        if tokio::net::TcpStream::connect(port.address()).await.is_ok() {
            return Ok(());
        }
        ensure!(server.exit_status().is_none(), "moto ended: {}", server.log_tail(20));
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("moto did not start: {}", server.log_tail(20))
}

/// Sends `KEY=VALUE` words as a request. moto picks the service by the signature's scope, and checks no more of it.
async fn send(url: &str, service: &str, words: &str) -> Result<()> {
    let pairs = words.split_whitespace().filter_map(|word| word.split_once('='));
    let request = reqwest::Client::builder().no_proxy().timeout(Duration::from_mins(2)).build()?.post(url);
    let reply = request
        .header("authorization", format!("AWS4-HMAC-SHA256 Credential=test/20260101/{REGION}/{service}/aws4_request"))
        .header("content-type", "application/x-www-form-urlencoded")
        .body(Serializer::new(String::new()).extend_pairs(pairs).finish());
    let reply = reply.send().await?;
    ensure!(reply.status().is_success(), "{words}: {}", reply.text().await?);
    Ok(())
}

/// The image is one of the Linux ones that moto comes with.
async fn create_groups(url: &str) -> Result<()> {
    let template = "Action=CreateLaunchTemplate LaunchTemplateName=web LaunchTemplateData.InstanceType=m5.large
        LaunchTemplateData.ImageId=ami-1e749f67 LaunchTemplateData.BlockDeviceMapping.1.DeviceName=/dev/sda1
        LaunchTemplateData.BlockDeviceMapping.1.Ebs.VolumeSize=100";
    send(url, "ec2", template).await?;
    let configuration =
        "Action=CreateLaunchConfiguration LaunchConfigurationName=gpu InstanceType=p4d.24xlarge ImageId=ami-1e749f67";
    send(url, "autoscaling", configuration).await?;
    let by_template = "LaunchTemplate.LaunchTemplateName=web LaunchTemplate.Version=$Latest";
    for (name, cluster, source) in
        [("gpu", "prod", "LaunchConfigurationName=gpu"), ("other", "test", by_template), ("web", "prod", by_template)]
    {
        let group = format!(
            "Action=CreateAutoScalingGroup AutoScalingGroupName={name} {source} MinSize=0 MaxSize=5 DesiredCapacity=0
            AvailabilityZones.member.1=us-east-1a Tags.member.1.Key=cluster Tags.member.1.Value={cluster}
            Tags.member.2.Key={TEMPLATE_TAG}/label/team Tags.member.2.Value={name}"
        );
        send(url, "autoscaling", &group).await?;
    }
    Ok(())
}

#[tokio::test]
async fn moto_agrees_on_the_wire_format() -> Result<()> {
    let (scratch, port) = (Scratch::new()?, Port::reserve()?);
    let mut server = Process::spawn(&install()?, scratch.path().join("moto.log"), |command| {
        command
            .args(["--host", "127.0.0.1", "--port", &port.number().to_string()])
            .env("AWS_EC2_METADATA_DISABLED", "true")
    })?;
    wait_for(&mut server, &port).await?;
    let url = format!("http://{}", port.address());
    create_groups(&url).await?;

    let aws = Aws::new(config(&url).await);
    let tags = tagged("", &[("cluster", "prod"), (&format!("{TEMPLATE_TAG}/label/team"), "")]).tags;
    let selectors = [GroupSelector { tags, ..GroupSelector::default() }];
    let mut groups = aws.list(&scope(), &selectors).await?.groups;
    // moto loads its catalogues on first use, which can take longer than a listing waits.
    for _ in 0..120 {
        if groups.iter().all(|group| group.description.machine_type.is_some()) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        groups = aws.list(&scope(), &selectors).await?.groups;
    }
    let [gpu, web] = &groups[..] else { bail!("two groups have the tags: {groups:#?}") };
    let capacity = &gpu.description.template.capacity;
    assert_eq!((capacity.cpu, capacity.pods, capacity.get("nvidia.com/gpu")), (96_000, 737, 8), "{gpu:#?}");
    let capacity = &web.description.template.capacity;
    assert_eq!((capacity.cpu, capacity.pods, capacity.storage), (2000, 29, 100 * GIB), "{web:#?}");
    assert_eq!(label(&web.description, "team"), Some("web"));

    aws.resize(&web.id, 3, None).await?;
    let ids: Vec<_> = aws.read(&web.id).await?.instances.into_iter().map(|instance| instance.id).collect();
    aws.protect(&web.id, &ids[..1], true).await?;
    aws.remove(&web.id, &ids[1..2], true).await?;
    let after = aws.read(&web.id).await?;
    let left: Vec<_> = after.instances.iter().map(|instance| (&instance.id, instance.protected)).collect();
    assert_eq!((after.size, left), (2, vec![(&ids[0], true), (&ids[2], false)]));
    Ok(())
}
