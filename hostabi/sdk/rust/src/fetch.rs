use crate::{Error, Message, Result, abi};

/// An HTTP request. The module's `allow_hosts` must list its host.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub url: &'a str,
    /// `GET` if empty.
    pub method: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

/// An HTTP answer. Until the next fetch, its headers are at the selector `response.header.NAME`.
#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    pub status: u16,
    pub body: &'a [u8],
}

impl Message {
    /// Makes a request, which a failed attempt cannot undo. No answer is an error that asks for a retry.
    pub fn fetch(&self, request: Request) -> Result<Response<'_>> {
        self.set("fetch.url", request.url);
        if !request.method.is_empty() {
            self.set("fetch.method", request.method);
        }
        for (name, value) in request.headers {
            self.set(self.join(&["fetch.header.", name]), value);
        }
        if !request.body.is_empty() {
            self.set("fetch.body", request.body);
        }
        let Ok(status) = abi::fetch().try_into() else {
            return Err(Error::retry(self.text("response.error")?));
        };
        let body = self.get("response.body").unwrap_or_default();
        Ok(Response { status, body })
    }
}
