//! Compiles the `.proto` files into Rust types, and into the static tables that spare each start a descriptor parse.

mod tables;

use std::{env, fs, path::PathBuf};

use anyhow::Result;

/// Types that a daemon also keeps in its store.
const STORED: &str = "
    Arrived BranchAnchor BranchKept CameFrom Cleanup CommandResult DelegationPhase DelegationPolicy DelegationStatus
    DeletionPhase Effort EngineChoice ExtraBase GateOption Inheritance Isolation Issue LandWishes LandedThere
    LinkedWorkItem MembersRepo Expected FoundPrerequisite JobStart Offer Prerequisite Queueing StartNeeds
    BacklogTitle FoundTitle MergeProspect
    ModelPrice ModelSelection MovedTask OutboxKind PrStatus PriceTier Provenance Rates Released RemoteBranch
    RemoteFiles RepoIdentity RepoOutcome Residue Revision RoutineCommand RunResponse RunStatus RunTrigger
    Runnability Share Signal State Stop Strategy TaskKind TaskStatus Tier TodoItem TokenUsage TransferPack
    TransferSummary TurnOutcome TurnReport VerificationResult WebUses WorktreeRemoval";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=rove");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let mut files = fs::read_dir("rove/v1")?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;

    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    fs::write(out.join("tables.rs"), tables::generate(&compiler.descriptor_pool())?)?;

    // Verbs are served through the table, so their services need no generated client or server.
    let mut descriptors = compiler.file_descriptor_set();
    let pool = compiler.descriptor_pool();
    for file in &mut descriptors.file {
        file.service.retain(|service| !tables::holds_verbs(&pool, service.name()));
    }
    let secret_holders = tables::secret_holders(&pool).map(|message| format!(".{}", message.full_name()));
    let mut config = tonic_prost_build::configure().build_transport(false).skip_debug(secret_holders);
    for name in STORED.split_whitespace() {
        let derive = "#[derive(serde::Serialize, serde::Deserialize)] #[serde(rename_all = \"snake_case\")]";
        config = config.type_attribute(format!(".rove.v1.{name}"), derive);
    }
    // Records that were stored before these fields existed have to open too.
    for field in ["PrStatus.cancelled_checks", "TokenUsage.hour_cache_tokens", "TokenUsage.premium_requests"] {
        config = config.field_attribute(format!(".rove.v1.{field}"), "#[serde(default)]");
    }
    config = config.field_attribute(".rove.v1.RepoOutcome.cleanup", r#"#[serde(rename = "clearing")]"#);
    config.compile_fds(descriptors)?;
    Ok(())
}
