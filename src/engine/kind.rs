//! A kind with its types erased, so that the operator and the hosts are written once for all kinds.

use std::{collections::BTreeSet, marker::PhantomData};

use futures::future::BoxFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, core::ApiResource};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Assignment, Command, Engine, Finding, Host, Input, Report, Resource, supervise::supervise,
};
use crate::api::{Common, Problem, Service, Spec, finish_crd};

/// What a host needs to know of a spec.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// The fields that all kinds share.
    pub common: Common,
    /// The Secrets that the spec names.
    pub secret_names: BTreeSet<String>,
    /// Where workers take clients, if they do.
    pub service: Option<Service>,
}

/// A resource type and its engine. [`KindOf`] makes one from an [`Engine`].
pub trait Kind: Send + Sync {
    /// The group, version, kind and plural.
    fn api_resource(&self) -> ApiResource;

    /// The CustomResourceDefinition.
    fn crd(&self) -> CustomResourceDefinition;

    /// Decodes the spec, and returns the part of it that hosts act on.
    fn declared(&self, resource: &Resource) -> Result<Declared, Problem>;

    /// Runs the engine on `inputs` until `shutdown`, and stops it while the spec says to suspend.
    fn serve(
        &self,
        inputs: watch::Receiver<Input>,
        host: Host,
        reports: watch::Sender<Report>,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, ()>;

    /// See [`Engine::once`].
    fn once(
        &self,
        input: Input,
        host: Host,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, Vec<Finding>>;

    /// See [`Engine::command`].
    fn command(
        &self,
        command: Command,
        input: Input,
        host: Host,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, Vec<Finding>>;

    /// See [`Engine::check`].
    fn check(&self, input: Input, host: Host) -> BoxFuture<'static, Vec<Problem>>;
}

/// The [`Kind`] that engine `E` runs.
pub struct KindOf<E>(PhantomData<fn() -> E>);

impl<E> KindOf<E> {
    /// The one value of this type.
    pub const KIND: Self = Self(PhantomData);
}

impl<E: Engine> Kind for KindOf<E> {
    fn api_resource(&self) -> ApiResource {
        <E::Spec as Spec>::Resource::api_resource()
    }

    fn crd(&self) -> CustomResourceDefinition {
        finish_crd(<E::Spec as Spec>::Resource::crd(), E::Spec::NAME_RULE)
    }

    fn declared(&self, resource: &Resource) -> Result<Declared, Problem> {
        let spec: E::Spec = resource.decode()?;
        Ok(Declared {
            common: spec.common().clone(),
            secret_names: spec.secret_names(),
            service: spec.service(),
        })
    }

    fn serve(
        &self,
        inputs: watch::Receiver<Input>,
        host: Host,
        reports: watch::Sender<Report>,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        Box::pin(supervise::<E>(inputs, host, reports, shutdown))
    }

    fn once(
        &self,
        input: Input,
        host: Host,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, Vec<Finding>> {
        Box::pin(async move {
            match Assignment::<E::Spec>::decode(&input) {
                Ok(assignment) if assignment.spec.common().suspend => vec![Ok("suspended".into())],
                Ok(assignment) => E::once(assignment, host, shutdown).await,
                Err(problem) => vec![Err(problem)],
            }
        })
    }

    fn command(
        &self,
        command: Command,
        input: Input,
        host: Host,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, Vec<Finding>> {
        Box::pin(async move { command.run(&E::default(), input, host, shutdown).await })
    }

    fn check(&self, input: Input, host: Host) -> BoxFuture<'static, Vec<Problem>> {
        Box::pin(async move {
            match Assignment::decode(&input) {
                Ok(assignment) => E::check(assignment, host).await,
                Err(problem) => vec![problem],
            }
        })
    }
}
