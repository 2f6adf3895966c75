//! How the HTTP API says no: a status, and `{"error": "..."}`.

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, ResponseError};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Problem(pub StatusCode, pub String);

pub type Checked<T> = Result<T, Problem>;

impl Problem {
    pub fn bad_request(cause: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }

    pub fn forbidden(cause: impl ToString) -> Self {
        Self(StatusCode::FORBIDDEN, cause.to_string())
    }

    pub fn not_found(cause: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, cause.to_string())
    }

    pub fn conflict(cause: impl ToString) -> Self {
        Self(StatusCode::CONFLICT, cause.to_string())
    }

    pub fn unavailable(cause: impl ToString) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.0
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.0);
        if self.0 == StatusCode::UNAUTHORIZED {
            response.insert_header(("www-authenticate", "Bearer"));
        }
        response.json(json!({ "error": self.1 }))
    }
}
