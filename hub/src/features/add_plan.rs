//! Works out where an `add` goes, and gets each machine ready for its part: the checkout, and the base commit.

use prost::Message;
use rove_proto::pb::{AddRequest, Located};
use rove_proto::round::MAX_PER_MACHINE;
use rove_proto::table::Call as _;

use super::placement::{FleetSnapshot, Unplaced};
use super::repos::{RepoSource, is_missing_checkout};
use crate::features::prelude::*;

/// One machine's part of an `add`. Stored before it is sent, so that a retry sends the very same.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct AddPart {
    pub machine: String,
    pub repo: String,
    /// The repositories after the first.
    pub extras: Vec<String>,
    pub base: Option<pb::Revision>,
    pub share: Option<pb::Share>,

    pub tier: TierChoice,
    /// If set, the machine gets only the files of this task, and the agent stays here.
    pub files_of: Option<ids::TaskId>,
    pub provenance: Option<pb::Provenance>,
    /// Set if the tasks are to land or be published.
    pub expected: Option<pb::Expected>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct TierChoice {
    pub tier: Option<pb::Tier>,
    /// With `--tier auto`, how the tier was chosen.
    #[serde(rename = "account")]
    pub explanation: Option<String>,
}

/// The commit that every part starts from, and a checkout that has it.
struct BaseCommit {
    revision: pb::Revision,
    holder: Checkout,
    /// Whether its commits may be sent to a machine that lacks them.
    may_travel: bool,
}

/// Prepares one repository of the request.
struct Planner<'a> {
    call: &'a Call,
    request: &'a AddRequest,
    /// Which repository, counted from 0.
    index: usize,
    /// The id of this machine's node.
    here: String,
    source: RepoSource,
    base: Option<BaseCommit>,
    /// The engines to check for. Only `auto` checks, since a machine that was named gets the task regardless.
    engines: Vec<String>,
}

/// Plans for a machine that was named, or for this one.
pub(crate) async fn on_one(call: &Call, request: &AddRequest, link: &Arc<Link>) -> Result<AddPart> {
    let part = |repo| AddPart {
        machine: link.alias.clone(),
        repo,
        extras: request.repo.iter().skip(1).cloned().collect(),
        ..Default::default()
    };
    if request.repo.is_empty() {
        return Ok(part(String::new()));
    }
    // The node could clone by itself, but would report no progress.
    if link.is_local() && !request.clone {
        return Ok(part(request.repo[0].clone()));
    }
    // A child starts from its parent's latest commit.
    let carries = !link.is_local() && request.base_branch.is_none() && request.parent.is_none();
    let planner = Planner::new(call, request, Vec::new(), carries).await?;
    if request.carry && planner.base.is_none() && !link.is_local() {
        let message =
            format!("--carry sends commits from a checkout here, and {} has none with that base", request.repo[0]);
        let code = if planner.source.here.path.is_some() { Code::BadRef } else { Code::NoLocalCheckout };
        return Err(Error::new(code, message));
    }
    let located = planner.prepare(link).await?;
    let mut part = planner.part(link, &located, None);
    for index in 1..request.repo.len() {
        let (extra, base_for) = Planner::of_extra(call, request, index).await?;
        part.extras.push(extra.prepare(link).await?.path().to_owned());
        if let Some(provenance) = &mut part.provenance {
            provenance.came_from.extend(extra.came_from(link));
            let pinned = |base: BaseCommit| pb::ExtraBase { part: index as u32, base: Some(base.revision), base_for };
            provenance.extra_bases.extend(extra.base.map(pinned));
        }
    }
    Ok(part)
}

/// Plans for `--machine auto`. A machine that turns out to be unfit is ruled out, and the round is placed
/// again.
pub(crate) async fn by_load(call: &Call, request: &AddRequest) -> Result<(Vec<AddPart>, Vec<Booking>), Unplaced> {
    let most = MAX_PER_MACHINE
        * if request.together {
            1
        } else {
            1 + call.fleet.remotes().await?.iter().filter(|link| !link.is_beyond()).count()
        };
    let attempts: Vec<_> =
        request.attempts(most)?.into_iter().map(|engine| (!request.worktree_only).then_some(engine)).collect();
    let mut engines: Vec<_> = attempts.iter().flatten().map(ToString::to_string).collect();
    engines.dedup();
    // Load must not decide which code an agent starts from.
    let carries = request.is_round() || request.base_branch.is_none();
    let mut planner = Planner::new(call, request, engines, carries).await?;

    let here = &planner.source.here;
    let needed = here.identity.as_ref().filter(|identity| !request.clone || identity.url.is_none());
    let mut snapshot = FleetSnapshot::take(call.fleet, needed, request.allow_fork).await?;
    snapshot.require_accepting_tasks();
    if request.workspace.is_some() {
        let provider = request.policy.as_ref().map(|policy| policy.provider);
        snapshot.require_sandbox(&pb::SandboxRequirements { engines: planner.engines.clone(), provider }).await?;
    }
    let mut ready = HashMap::new();
    if here.identity.is_some() {
        // The caller's own PATH and folder count here, and the node's vitals know neither.
        snapshot.learn_engines(call.fleet.local(), &here.missing_engines);
        snapshot.learn_repo(call.fleet.local(), here.path.is_some());
        ready.extend(here.path.is_some().then(|| (call.fleet.local().alias.clone(), here.clone())));
    }
    loop {
        let placed = snapshot.place(&attempts, request.together)?;
        placed.bookings.iter().for_each(|booking| booking.started_by(call.id()));
        let mut links: Vec<Arc<Link>> = Vec::new();
        for booking in &placed.bookings {
            links.extend(Some(booking.link.clone()).filter(|link| links.iter().all(|known| known.alias != link.alias)));
        }
        let mut unready: Vec<_> = links.iter().filter(|link| !ready.contains_key(&link.alias)).collect();
        if unready.is_empty() {
            call.notify(format!("--machine auto → {}", placed.summary));
            let group_id: String = ids::fresh();
            let part = |link: &Arc<Link>| {
                let numbers = (1..).zip(&placed.bookings).filter(|(_, booking)| booking.link.alias == link.alias);
                let share =
                    pb::Share { group_id: group_id.clone(), numbers: numbers.map(|(number, _)| number).collect() };
                planner.part(link, &ready[&link.alias], request.is_round().then_some(share))
            };
            return Ok((links.iter().map(part).collect(), placed.bookings));
        }
        if planner.base.is_none() && request.is_round() {
            // With no base here, the first machine's base becomes that of all.
            unready.truncate(1);
        }
        for (link, outcome) in unready.iter().zip(join_all(unready.iter().map(|link| planner.prepare(link))).await) {
            match outcome {
                Ok(located) => {
                    if planner.base.is_none() && request.is_round() {
                        planner.base = base_of(link, &located, true);
                    }
                    snapshot.learn_engines(link, &located.missing_engines);
                    ready.insert(link.alias.clone(), located);
                }
                Err(error) if is_missing_checkout(&error) && snapshot.learn_repo(link, false) => {}
                Err(error) if is_machines_fault(&error) && snapshot.size() > 1 => {
                    snapshot.rule_out(link, error.message.clone())
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Whether the error lies with the machine, so that another might succeed.
fn is_machines_fault(error: &Error) -> bool {
    use Code::*;
    matches!(
        error.code(),
        MachineUnreachable | MachineVersionSkew | InboundDenied | TransferFailed | NotARepo | BadSettings
    )
}

fn base_of(link: &Arc<Link>, located: &Located, may_travel: bool) -> Option<BaseCommit> {
    let holder = Checkout { link: link.clone(), path: located.path.clone()? };
    Some(BaseCommit { revision: located.revision.clone()?, holder, may_travel: may_travel || located.pushed })
}

impl<'a> Planner<'a> {
    /// With `carries`, the base's commits travel whether or not they have been pushed.
    async fn new(call: &'a Call, request: &'a AddRequest, engines: Vec<String>, carries: bool) -> Result<Self> {
        Self::of(call, request, 0, request.base_branch.clone(), engines, carries).await
    }

    /// Also returns the value of `--base-for` that names the repository, by its path or its folder here.
    async fn of_extra(call: &'a Call, request: &'a AddRequest, index: usize) -> Result<(Self, Option<String>)> {
        let at_head = Self::of(call, request, index, None, Vec::new(), true).await?;
        let Some(root) = at_head.source.here.path.as_deref() else { return Ok((at_head, None)) };
        for entry in request.base_for.iter().rev() {
            let Some((which, base)) = entry.split_once('=') else { continue };
            let by_path = async { RepoSource::read(call, which, Default::default()).await.ok()?.here.path };
            if root.rsplit('/').next() == Some(which) || by_path.await.as_deref() == Some(root) {
                let chosen = Self::of(call, request, index, Some(base.to_owned()), Vec::new(), false).await?;
                return Ok((chosen, Some(entry.clone())));
            }
        }
        Ok((at_head, None))
    }

    async fn of(
        call: &'a Call,
        request: &'a AddRequest,
        index: usize,
        base: Option<String>,
        engines: Vec<String>,
        carries: bool,
    ) -> Result<Self> {
        let carries = request.carry || carries;
        let questions = LocateRequest {
            revision: base.or(carries.then(String::new)),
            check_pushed: !carries,
            engines: engines.clone(),
            branch: request.branch.clone().filter(|_| index == 0),
            ..Default::default()
        };
        let mut source = RepoSource::read(call, &request.repo[index], questions).await?;
        source.is_stored = request.job.as_ref().is_some_and(|job| job.has_waited);
        let base = base_of(call.fleet.local(), &source.here, carries);
        let here = call.fleet.local().node_id().await?;
        Ok(Self { call, request, index, here, source, base, engines })
    }

    async fn prepare(&self, link: &Arc<Link>) -> Result<Located> {
        let (request, base) = (self.request, self.base.as_ref());
        let questions = LocateRequest {
            allow_fork: request.allow_fork,
            clone: request.clone,
            revision: (base.is_none() && request.is_round()).then(|| request.base_branch.clone().unwrap_or_default()),
            wanted: base.map(|base| base.revision.commit.clone()),
            engines: self.engines.clone(),
            ..Default::default()
        };
        let located = self.source.find_on(self.call, link, questions).await?;
        let there = Checkout { link: link.clone(), path: located.path().to_owned() };
        if let Some((base, haves)) = base.zip(located.lacking.clone()) {
            if !base.may_travel {
                let (name, alias) = (&base.revision.name, &link.alias);
                let message = format!("{name} has commits that neither {alias} nor any remote has");
                return Err(Error::new(Code::UnpushedBase, message)
                    .hint("Push them, or pass --carry to send them over the link.")
                    .next(self.call.again_with("carry").unwrap_or_default()));
            }
            self.call.transfer(&base.holder, &there, &base.revision.commit, Some(haves)).await?;
        }
        if let Some(tip) = self.source.here.branch_tip.as_ref().filter(|_| !link.is_local()) {
            let here = Checkout { link: self.call.fleet.local().clone(), path: self.source.here.path().to_owned() };
            self.call.send_if_missing(&here, &there, tip).await?;
        }
        Ok(located)
    }

    fn came_from(&self, link: &Link) -> Option<pb::CameFrom> {
        let here = &self.source.here;
        // Machines that share a disk see each other's checkouts, and one in the other's home is not this one's.
        let is_in = |home: &Path| Path::new(here.path()).starts_with(home);
        let is_theirs = link.status().connection.is_some_and(|open| is_in(Path::new(&open.hello.home_dir)));
        if is_theirs && !is_in(self.call.fleet.home.root()) {
            return None;
        }
        Some(pb::CameFrom {
            part: self.index as u32,
            node_id: self.here.clone(),
            repo: here.path.clone()?,
            branch: here.revision.as_ref().map(|base| base.name.clone()),
            base_commit: here.revision.as_ref().map(|base| base.commit.clone()).unwrap_or_default(),
        })
    }

    /// `None` for this machine, and for a node too old to record provenance, which can still create the task.
    fn provenance(&self, link: &Link) -> Option<pb::Provenance> {
        let probe = AddRequest { provenance: Some(Default::default()), ..Default::default() }.encode_to_vec();
        let is_lacking = link.status().connection.is_some_and(|open| open.lacks(AddRequest::verb(), &probe).is_some());
        (!link.is_local() && !is_lacking).then(|| pb::Provenance {
            came_from: self.came_from(link).into_iter().collect(),
            extra_bases: Vec::new(),
            branch_tip: self.source.here.branch_tip.clone(),
        })
    }

    fn part(&self, link: &Link, located: &Located, share: Option<pb::Share>) -> AddPart {
        // A path to a checkout here is passed on as it was given, so that the reply can say what it resolved
        // to.
        let is_as_given = link.is_local() && self.source.here.path.is_some();
        AddPart {
            machine: link.alias.clone(),
            repo: if is_as_given { self.request.repo[0].clone() } else { located.path().to_owned() },
            base: self.base.as_ref().map(|base| base.revision.clone()),
            share,
            provenance: self.provenance(link),
            ..Default::default()
        }
    }
}
