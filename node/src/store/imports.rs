//! Which tasks, routines and issues have been imported from the original Rove.

use rove_runtime::prelude::*;

use super::{Store, Tx};

impl Store {
    pub(crate) async fn imported(&self) -> Result<BTreeSet<String>> {
        Ok(self.select("SELECT json_quote(task) FROM imports", ()).await?.into_iter().collect())
    }
}

impl Tx<'_> {
    pub(crate) fn note_import(&mut self, key: &str) -> Result<()> {
        Ok(self.sql.execute("INSERT INTO imports VALUES (?)", [key]).map(drop)?)
    }
}
