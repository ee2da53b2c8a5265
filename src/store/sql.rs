//! The model's types as SQL values.

use crate::model::{AgentName, MessageId, Party, Role, Status, TaskId, Timestamp};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

macro_rules! as_number {
    ($($type:ident),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(assign)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}

macro_rules! as_text {
    ($($type:ident),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
                self.to_string().to_sql(assign)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(FromSqlError::other)
            }
        }
    )*};
}

as_number!(MessageId, TaskId, Timestamp);
as_text!(AgentName, Party, Role, Status);

/// A column that holds JSON.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(assign)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Self).map_err(FromSqlError::other)
    }
}

pub(super) fn json<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}
