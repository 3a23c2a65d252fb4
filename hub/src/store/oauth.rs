//! OAuth's clients, and the tokens that the hub has issued. Of a token only its hash is kept.

use rove_proto::fresh_secret;
use rove_runtime::prelude::*;
use rusqlite::{Connection, OptionalExtension};
use sha2::{Digest, Sha256};

use super::{Member, Store, records, unreadable};

const MAX_UNUSED_CLIENTS: u32 = 1_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OauthClient {
    pub id: String,
    pub name: Option<String>,
    pub redirect_uris: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TokenKind {
    Code,
    Access,
    Refresh,
    /// A session of the dashboard.
    Session,
}

/// One sign-in.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub id: String,
    pub member: Member,
    /// `None` for the dashboard.
    pub terms: Option<CodeBinding>,
}

/// What a client has to show again to redeem its code.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CodeBinding {
    pub client: String,
    pub redirect_uri: String,
    pub challenge: String,
}

impl TokenKind {
    fn name(self) -> &'static str {
        match self {
            Self::Code => "code",
            Self::Access => "access",
            Self::Refresh => "refresh",
            Self::Session => "session",
        }
    }
}

fn hash(token: &str) -> Vec<u8> {
    Sha256::digest(token).to_vec()
}

fn issue(sql: &Connection, grant: &Grant, (kind, seconds): (TokenKind, u32)) -> Result<String> {
    let (token, now) = (format!("rove_{}_{}", kind.name(), fresh_secret()?), time::now());
    sql.execute("DELETE FROM tokens WHERE expires_at <= ?", [now])?;
    let row = (hash(&token), kind.name(), &grant.id, now + i64::from(seconds) * 1_000, json!(grant).to_string());
    sql.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, 0, ?)", row)?;
    Ok(token)
}

/// Returns the token's grant, and whether the token has been spent.
fn find(sql: &Connection, kind: TokenKind, hash: &[u8]) -> Result<Option<(Grant, bool)>> {
    let query = "SELECT record, is_spent FROM tokens WHERE hash = ? AND kind = ? AND expires_at > ?";
    let found =
        sql.prepare_cached(query)?.query_row((hash, kind.name(), time::now()), |row| row.try_into()).optional()?;
    let read = |(record, is_spent): (String, bool)| Ok((serde_json::from_str(&record).map_err(unreadable)?, is_spent));
    found.map(read).transpose()
}

impl Store {
    pub(crate) async fn register_client(&self, client: &OauthClient) -> Result<()> {
        let row = (client.id.clone(), time::now(), json!(client).to_string());
        let evict = "DELETE FROM clients WHERE id IN \
                     (SELECT id FROM clients WHERE NOT is_used ORDER BY at DESC LIMIT -1 OFFSET ?)";
        let register = move |tx: &Connection| {
            tx.execute("INSERT INTO clients VALUES (?, ?, 0, ?)", row)?;
            tx.execute(evict, [MAX_UNUSED_CLIENTS])?;
            Ok(())
        };
        self.transact(register).await
    }

    pub(crate) async fn client(&self, id: &str) -> Result<Option<OauthClient>> {
        let id = id.to_owned();
        self.0.run(|sql| Ok(records(sql, "SELECT record FROM clients WHERE id = ?", [id])?.pop())).await
    }

    /// Issues the first token of a grant. `token` is its kind and its life in seconds.
    pub(crate) async fn begin_grant(&self, grant: Grant, token: (TokenKind, u32)) -> Result<String> {
        let begin = move |tx: &Connection| {
            tx.execute("UPDATE clients SET is_used = 1 WHERE id = ?", [grant.terms.as_ref().map(|it| &it.client)])?;
            issue(tx, &grant, token)
        };
        self.transact(begin).await
    }

    pub(crate) async fn grant_of(&self, kind: TokenKind, token: &str) -> Result<Option<Grant>> {
        let hash = hash(token);
        self.0.run(move |sql| Ok(find(sql, kind, &hash)?.map(|(grant, _)| grant))).await
    }

    /// Spends a code or a refresh token on the `next` two. One that is shown twice or on the wrong terms may have been
    /// stolen, and ends its whole grant.
    pub(crate) async fn redeem(
        &self,
        (kind, token): (TokenKind, &str),
        fits: impl FnOnce(&CodeBinding) -> bool + Send + 'static,
        next: [(TokenKind, u32); 2],
    ) -> Result<Option<[String; 2]>> {
        let hash = hash(token);
        let redeem = move |tx: &Connection| {
            let Some((grant, is_spent)) = find(tx, kind, &hash)? else { return Ok(None) };
            if is_spent || !grant.terms.as_ref().is_some_and(fits) {
                tx.execute("DELETE FROM tokens WHERE grant_id = ?", [&grant.id])?;
                return Ok(None);
            }
            tx.execute("UPDATE tokens SET is_spent = 1 WHERE hash = ?", [hash])?;
            Ok(Some([issue(tx, &grant, next[0])?, issue(tx, &grant, next[1])?]))
        };
        self.transact(redeem).await
    }

    /// Revokes the token's whole grant, and returns the grant.
    pub(crate) async fn revoke(&self, token: &str) -> Result<Option<Grant>> {
        let change =
            "DELETE FROM tokens WHERE grant_id = (SELECT grant_id FROM tokens WHERE hash = ?) RETURNING record";
        let hash = hash(token);
        self.0.run(move |sql| Ok(records(sql, change, [hash])?.pop())).await
    }
}
