//! The programs of one run, each staged in its place, with the helpers up and ready.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::ports::{Network, Wiring, port_variable};
use super::service::{Check, Service};
use super::{Rig, RunError};
use crate::experiment::parameters::Values;
use crate::experiment::{Program, Ready, Role, Site, Variant};
use crate::place::container::InContainer;
use crate::place::container::compose::{Casting, Project, composed};
use crate::place::{Output, Place, Staging, Task};
use crate::store::{Slot, Stream};

/// Fields drop in order, so what was started last is ended first.
pub(super) struct Cast {
    /// The program whose run is the window: the load, or else the measured command.
    pub(super) driver: Task,
    /// The measured service first, if there is one.
    pub(super) services: Vec<Service>,
    pub(super) has_load: bool,
    pub(super) project: Option<Rc<Project>>,
    /// What the placeholders mean to a command on the host.
    pub(super) values: Values,
}

impl Cast {
    pub(super) fn billed(&mut self) -> &mut Task {
        if self.has_load { &mut self.services[0].task } else { &mut self.driver }
    }

    /// Ends everything. Gives the output of the driver, and then of each service with its title.
    pub(super) fn finish(self) -> (Output, Vec<(String, Output)>) {
        (
            self.driver.finish(),
            self.services.into_iter().map(|service| (service.title, service.task.finish())).collect(),
        )
    }
}

/// A program of the run, with its placeholders filled.
struct Member<'a> {
    role: Role<'a>,
    program: Program,
    staging: Staging,
}

impl Rig<'_> {
    pub(super) fn assemble(
        &mut self,
        slot: Slot,
        variables: &BTreeMap<String, String>,
    ) -> Result<Cast, RunError> {
        let variant = &self.plan.variants[slot.variant];
        let wiring =
            Wiring::of(variant, self.images.is_composed_on_host(slot.variant), &mut self.free_ports)?;
        let builds = || self.suite.iter().flat_map(|suite| suite.values());
        let values = |member| {
            self.directories().into_iter().chain(builds()).chain(wiring.values(member)).collect::<Values>()
        };
        let on_host = values(None);
        let member = |(index, (role, program)): (usize, (_, &Program))| {
            let values = values(Some(index));
            let mut staging = self.staging(slot, variant, role, program, variables);
            staging.variables.extend(port_variable(&values));
            // A readiness command runs on the host, whatever it asks about.
            let ready = program.filled(&on_host).ready;
            Member { role, program: Program { ready, ..program.filled(&values) }, staging }
        };
        let members: Vec<Member> = variant.members().enumerate().map(member).collect();
        let project = self.compose_up(slot.variant, &members, &wiring)?;

        let (mut services, mut first_container) = (Vec::new(), None);
        for (index, member) in members.iter().enumerate() {
            let task = match (&member.program.site, &project) {
                (Site::Compose(_), Some(project)) => project.stage(&member.program, &member.staging)?,
                (Site::Container(_), _) => {
                    self.stage_container(variant, member, index, &wiring, &mut first_container)?
                }
                _ => self.host.stage(&member.program, &member.staging)?,
            };
            if index + 1 == members.len() {
                return Ok(Cast {
                    driver: task,
                    services,
                    has_load: variant.load.is_some(),
                    project,
                    values: on_host,
                });
            }
            let mut service = self.service(member, task, index, &wiring, project.as_ref());
            if let Role::Helper(_) = member.role {
                let what = format!("the {} of `{}`", service.title, variant.name);
                service
                    .bring_up(self.interrupt)?
                    .map_err(|trouble| self.failure(&what, &trouble, &service.task.output_tail()))?;
            }
            services.insert(0, service);
        }
        unreachable!("a variant has at least its measured program")
    }

    fn staging(
        &self,
        slot: Slot,
        variant: &Variant,
        role: Role,
        program: &Program,
        variables: &BTreeMap<String, String>,
    ) -> Staging {
        let marks_phases = match role {
            Role::Measured => self.plan.marks_phases(Stream::Measured),
            Role::Load => self.plan.marks_phases(Stream::Load),
            Role::Helper(_) => false,
        };
        let is_driver = role == if variant.load.is_some() { Role::Load } else { Role::Measured };
        let has_figures = is_driver
            && [&variant.amount, &variant.score].into_iter().flatten().any(|figure| figure.is_printed());
        let watch_for = program.ready.as_ref().and_then(|ready| Some(ready.log.as_ref()?.0.clone()));
        let mut variables = variables.clone();
        // The host's directories are not there in a container.
        variables.retain(|name, _| {
            program.site.is_host() || !["JOULEDIFF_SCRATCH", "JOULEDIFF_CACHE"].contains(&name.as_str())
        });
        Staging {
            variables,
            billed: role == Role::Measured,
            terminal: marks_phases || watch_for.is_some(),
            spool_in: (marks_phases || has_figures || self.suite.is_some())
                .then(|| self.scratch.path().to_owned()),
            watch_for,
            shown: None,
            preload: self.preload(slot.purpose).filter(|_| role == Role::Measured),
        }
    }

    fn compose_up(
        &self,
        variant: usize,
        members: &[Member],
        wiring: &Wiring,
    ) -> Result<Option<Rc<Project>>, RunError> {
        let Some((compose, images)) = self.images.composed(variant) else { return Ok(None) };
        let services = composed(members.iter().map(|member| &member.program));
        let source = compose.read(&services)?;
        let gated = services
            .into_iter()
            .zip(members)
            .map(|((name, program), member)| (name, program, &member.staging))
            .collect();
        let casting =
            Casting { gated, images, publish: wiring.to_publish(0), together: self.plan.protocol.together };
        Ok(Some(Rc::new(compose.up(source, &casting)?)))
    }

    /// The first container on the shared network owns it, and so publishes the ports of all.
    fn stage_container(
        &self,
        variant: &Variant,
        member: &Member,
        index: usize,
        wiring: &Wiring,
        first: &mut Option<String>,
    ) -> Result<Task, RunError> {
        let Site::Container(container) = &member.program.site else {
            unreachable!("only containers are staged here")
        };
        let (network, owns_it) = match (&wiring.networks[index], &first) {
            (Network::Shared, None) => (None, true),
            (Network::Shared, Some(first)) => (Some(format!("container:{first}")), false),
            (Network::Host, _) => (Some("host".to_owned()), true),
            (Network::Other(name), _) => (Some(name.clone()), true),
        };
        let is_local = owns_it && !matches!(wiring.networks[index], Network::Other(_));
        let (containers, image) = self.images.container(&container.image);
        let place = InContainer {
            containers,
            container,
            image,
            network,
            publish: if owns_it { wiring.to_publish(index) } else { Vec::new() },
            aliases: variant.helpers.iter().filter(|_| is_local).map(|helper| helper.name.clone()).collect(),
            name: OnceCell::new(),
        };
        let task = place.stage(&member.program, &member.staging)?;
        if place.network.is_none() {
            *first = place.name.into_inner();
        }
        Ok(task)
    }

    fn service(
        &self,
        member: &Member,
        task: Task,
        index: usize,
        wiring: &Wiring,
        project: Option<&Rc<Project>>,
    ) -> Service {
        let Ready { log, http, command, timeout } = member.program.ready.clone().unwrap_or_default();
        let port = wiring.port_of(member.role);
        let mut checks: Vec<Check> =
            log.map(|pattern| Check::Log(pattern.0.as_str().to_owned())).into_iter().collect();
        checks.extend(http.zip(port).map(|(path, port)| Check::Http {
            port: port.outside,
            path,
            last_status: None,
        }));
        checks.extend(command.map(|program| Check::Command {
            host: self.host.clone(),
            program,
            running: None,
        }));
        if checks.is_empty() {
            checks.extend(port.map(|port| Check::Listening {
                port: port.inside,
                beyond_loopback: wiring.is_reached_from_outside(index),
            }));
        }
        checks.extend(
            project.map(|project| Check::Project { project: Rc::clone(project), waiting: String::new() }),
        );
        let title =
            if member.role == Role::Measured { "service".to_owned() } else { member.role.to_string() };
        Service::new(title, task, checks, timeout)
    }
}
