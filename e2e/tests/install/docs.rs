//! The links, manifests and commands in the README and the manual.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use nodetide_e2e::{
    operator,
    tools::KUBECTL,
    world::{World, repository},
};
use regex::Regex;
use serde_json::Value;

use crate::{read, render, run, run_aside};

/// Each page's path and text.
fn pages() -> Result<Vec<(PathBuf, String)>> {
    let docs = fs::read_dir(repository("docs"))?.map(|entry| Ok(entry?.path()));
    let page = |path: Result<PathBuf>| path.and_then(|path| Ok((path.clone(), fs::read_to_string(path)?)));
    docs.chain([Ok(repository("README.md"))]).map(page).collect()
}

/// The fenced blocks of one language on all pages.
fn blocks(language: &str) -> Result<Vec<String>> {
    let fence = Regex::new(&format!("(?s)```{language}\n(.*?)```"))?;
    let of_page = |(_, text): &(_, String)| fence.captures_iter(text).map(|it| it[1].to_owned()).collect::<Vec<_>>();
    Ok(pages()?.iter().flat_map(of_page).collect())
}

/// The arguments of each use of a program in the shell blocks.
fn uses_of(program: &str) -> Result<Vec<Vec<String>>> {
    let script = blocks("sh")?.concat().replace("\\\n", " ");
    let commands = script.lines().flat_map(|line| line.split(" #").next().unwrap_or(line).split(" | "));
    let arguments = |command: &str| {
        let mut words = shlex::split(command)?.into_iter().skip_while(|word| word.contains('='));
        (words.next()? == program).then(|| words.take_while(|word| !word.contains('>')).collect())
    };
    let uses: Vec<_> = commands.filter_map(arguments).collect();
    ensure!(!uses.is_empty(), "no page uses {program}");
    Ok(uses)
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() -> Result<()> {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)")?;
    let anchor = |line: &str| {
        let title = line.trim_start_matches('#').trim().to_lowercase();
        title.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (page, text) in pages()? {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let holds = |wanted: &str| {
                let target = fs::read_to_string(&target).unwrap_or_default();
                target.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            let leads = target.exists() && found.get(2).is_none_or(|wanted| holds(wanted.as_str()));
            assert!(leads, "{} has the broken link {}", page.display(), &found[0]);
        }
        let name = page.file_name().unwrap().to_string_lossy();
        assert!(name == "README.md" || read("README.md")?.contains(&format!("(docs/{name})")), "{name} is not listed");
    }
    Ok(())
}

#[test]
fn make_targets_exist() -> Result<()> {
    let makefile = read("Makefile")?;
    for target in uses_of("make")?.concat().iter().filter(|word| !word.contains('=')) {
        assert!(makefile.contains(&format!("\n{target}:")), "there is no target {target}");
    }
    Ok(())
}

#[test]
fn nodetide_takes_its_commands() -> Result<()> {
    // Arguments are checked up to `--help`, which then ends the command before it does anything.
    for arguments in uses_of("nodetide")? {
        run(std::process::Command::new(operator::binary()?).args(arguments).arg("--help"))?;
    }
    Ok(())
}

#[test]
fn the_chart_takes_the_values_of_its_commands() -> Result<()> {
    for arguments in uses_of("helm")? {
        let values = arguments.windows(2).filter(|pair| pair[0] == "--set").flatten().map(String::as_str);
        render(&values.collect::<Vec<_>>())?;
    }
    Ok(())
}

/// The API server takes every resource on the pages and every file that they apply.
pub async fn check_against(world: &World) -> Result<()> {
    let file = world.plane.directory().join("block.yaml");
    for block in blocks("yaml")? {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&block).with_context(|| block.clone())?;
        fs::write(&file, &block)?;
        if objects.iter().all(|object| object["apiVersion"] == "nodetide.io/v1alpha1") {
            world.plane.kubectl(&["apply", "--dry-run=server", "-f", &file.to_string_lossy()]).await?;
        } else if block.starts_with("# values.yaml") {
            fs::write(&file, render(&["--values", &file.to_string_lossy()])?)?;
            world.plane.kubectl(&["apply", "--dry-run=server", "-f", &file.to_string_lossy()]).await?;
        }
    }
    let ships =
        |arguments: &&Vec<String>| arguments[0] == "apply" && arguments.iter().any(|it| it.starts_with("config"));
    for arguments in uses_of("kubectl")?.iter().filter(ships) {
        run_aside(world.plane.command(KUBECTL)?, &format!("{} --dry-run=server", arguments.join(" "))).await?;
    }
    Ok(())
}
