//! FlagRollout among the kinds that manifests may hold. It has no workers, so only the operator runs it.

use futures::future::{BoxFuture, FutureExt, ready};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, core::ApiResource};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{
        Common, Problem, finish_crd,
        flag_rollout::{FlagRollout, FlagRolloutSpec},
    },
    engine::{Command, Declared, Finding, Host, Input, Kind, Report, Resource},
};

const PASSED_OVER: &str = "passed over: a FlagRollout needs the operator";

/// The kind FlagRollout.
pub struct RolloutKind;

impl Kind for RolloutKind {
    fn api_resource(&self) -> ApiResource {
        FlagRollout::api_resource()
    }

    fn crd(&self) -> CustomResourceDefinition {
        finish_crd(FlagRollout::crd(), crate::api::NAME_RULE)
    }

    fn declared(&self, resource: &Resource) -> Result<Declared, Problem> {
        let suspend = resource.decode::<FlagRolloutSpec>()?.suspend;
        Ok(Declared {
            common: Common { suspend, ..Common::default() },
            secret_names: Default::default(),
            service: None,
        })
    }

    fn serve(
        &self,
        _: watch::Receiver<Input>,
        _: Host,
        _: watch::Sender<Report>,
        _: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        async { tracing::warn!("{PASSED_OVER}") }.boxed()
    }

    fn once(&self, _: Input, _: Host, _: CancellationToken) -> BoxFuture<'static, Vec<Finding>> {
        ready(vec![Ok(PASSED_OVER.into())]).boxed()
    }

    fn command(
        &self,
        _: Command,
        _: Input,
        _: Host,
        _: CancellationToken,
    ) -> BoxFuture<'static, Vec<Finding>> {
        ready(Command::unsupported()).boxed()
    }

    fn check(&self, _: Input, _: Host) -> BoxFuture<'static, Vec<Problem>> {
        ready(Vec::new()).boxed()
    }
}
