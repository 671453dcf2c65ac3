//! Puts the object store library on Weir's shared HTTP client, and gets typed errors back out.

use futures::future::BoxFuture;
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    },
};
use reqwest::StatusCode;

use crate::{kinds::cohort::source::error::SourceError, store::http::causes};

/// A client for which any status but 200, or 206 for a range, is an error. The library's own errors keep the status
/// only as text, beside the URL and a request id.
#[derive(Clone, Debug)]
pub struct Transport(pub reqwest::Client);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Answered(StatusCode);

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl HttpService for Transport {
    fn call<'a: 'call, 'call>(
        &'a self,
        request: HttpRequest,
    ) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
        Box::pin(async move {
            let is_range = request.headers().contains_key("range");
            let response = self.0.call(request).await?;
            match response.status() {
                StatusCode::OK => Ok(response),
                StatusCode::PARTIAL_CONTENT if is_range => Ok(response),
                status => Err(HttpError::new(HttpErrorKind::Unknown, Answered(status))),
            }
        })
    }
}

impl From<object_store::Error> for SourceError {
    fn from(error: object_store::Error) -> Self {
        let typed = causes(&error).find_map(|cause| match cause.downcast_ref() {
            Some(&Answered(status)) => Some(Self::Status(status)),
            None => cause.downcast_ref::<reqwest::Error>().map(|error| Self::Http(error.into())),
        });
        typed.unwrap_or(Self::NotAnObject)
    }
}
