//! Prints the CohortSync definition.
use kube::CustomResourceExt;
fn main() {
    println!(
        "{}",
        serde_json::to_string(&weir::api::finish_crd(weir::api::cohort_sync::CohortSync::crd()))
            .unwrap()
    );
}
