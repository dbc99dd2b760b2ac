//! Checking that a result may be continued: same plan, same seed, same meter, same kind of machine.

use serde_json::{Value, json};

use super::{Header, ImageRecord, Store, StoreError};

impl Store {
    pub(crate) fn check_resumable(&self, stored: &Header, wanted: &Header) -> Result<(), StoreError> {
        if stored.design.imported.is_some() {
            let difference = "It holds imported runs, which are never pooled with measured ones".to_owned();
            return Err(StoreError::PlanChanged { path: self.path.clone(), difference });
        }
        match first_difference("", &identity(stored), &identity(wanted)) {
            Some(difference) => Err(StoreError::PlanChanged { path: self.path.clone(), difference }),
            None => Ok(()),
        }
    }

    /// A tag can move and a build can change. Some builders give the same contents a new id each time.
    pub(super) fn check_same_images(&self, images: &[ImageRecord]) -> Result<(), StoreError> {
        for old in self.images()? {
            let is_other = |new: &&ImageRecord| {
                new.variant == old.variant && new.role == old.role && new.layers != old.layers
            };
            if let Some(new) = images.iter().find(is_other) {
                let difference =
                    format!("Before, the image {} was {}; now it is {}", old.reference, old.id, new.id);
                return Err(StoreError::PlanChanged { path: self.path.clone(), difference });
            }
        }
        Ok(())
    }

    /// Notes the checksum of a file that the plan only names. It is an error if runs were made with another.
    pub(crate) fn pin(&self, what: &str, checksum: u32) -> Result<(), StoreError> {
        let row = (format!("checksum of {what}"), checksum.to_string());
        let differs = "SELECT count(*) > 0 FROM meta WHERE key = ?1 AND value != ?2";
        if self.has_good_runs()? && self.sql(|db| db.query_row(differs, row.clone(), |row| row.get(0)))? {
            return Err(StoreError::PlanChanged {
                path: self.path.clone(),
                difference: format!("Since then, {what} was edited"),
            });
        }
        self.sql(|db| db.execute("INSERT OR REPLACE INTO meta VALUES (?1, ?2)", row).map(drop))
    }

    pub(super) fn has_good_runs(&self) -> Result<bool, StoreError> {
        self.sql(|db| db.query_row("SELECT count(*) > 0 FROM runs WHERE status = 'ok'", [], |row| row.get(0)))
    }
}

fn identity(header: &Header) -> Value {
    let channels: Vec<String> =
        header.channels.iter().map(|channel| format!("{} {}", channel.meter, channel.name)).collect();
    json!({
        "the number of variants": header.variants.len(),
        "the sampling": header.design.suite.as_ref().map(|suite| suite.protocol),
        // First, since a change to it can show in the variants too.
        "protocol": header.plan.get("protocol"),
        "plan": header.plan,
        "the seed": header.design.seed,
        "the meter": channels.join(", "),
        "the calibration": Some(&header.channels[0].covers).filter(|covers| covers.contains(crate::calibration::CALIBRATED)),
        "the processor": header.machine.processor,
        "the number of CPUs": header.machine.cpus,
    })
}

fn first_difference(path: &str, was: &Value, now: &Value) -> Option<String> {
    let below = |key: &String| if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
    let shown = |value: &Value| if value.is_null() { "not set".to_owned() } else { value.to_string() };
    match (was, now) {
        (Value::Object(old), Value::Object(new)) => {
            old.keys().chain(new.keys()).find_map(|key| first_difference(&below(key), &was[key], &now[key]))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (0..old.len())
            .find_map(|index| first_difference(&format!("{path}[{index}]"), &old[index], &new[index])),
        _ => (was != now).then(|| format!("Before, {path} was {}; now it is {}", shown(was), shown(now))),
    }
}
