//! What a result holds of traced runs: counts and times by function, and the output to align them by. A traced run is
//! not among the runs, since its energy is mostly the tracer's. These types are the stored format's own.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::records::words;
use super::series::{decode_pairs, encode_pairs};
use super::{LogLine, Series, Store, StoreError, Stream};

words!(Tool { Uftrace = "uftrace", Strace = "strace", });

/// Its times count from the start of its own window.
#[derive(Clone, Debug)]
pub(crate) struct TraceRecord {
    pub(crate) variant: usize,
    pub(crate) tool: Tool,
    pub(crate) duration_ns: i64,
    pub(crate) about: TraceAbout,
    pub(crate) lines: Vec<LogLine>,
    pub(crate) functions: Vec<Calls>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TraceAbout {
    /// Why there is no trace.
    pub(crate) obstacle: Option<String>,
    /// What it was imported from.
    pub(crate) source: Option<String>,
    /// Whether the run was ended at the limit on size.
    pub(crate) cut: bool,
    /// Records that the tracer dropped, or that were damaged.
    pub(crate) lost: u64,
    /// The executables whose calls it has.
    pub(crate) programs: Vec<String>,
    /// The dynamic loader of the busiest process, which tells its C library.
    pub(crate) loader: Option<String>,
}

/// One function's calls.
#[derive(Clone, Debug, Default)]
pub(crate) struct Calls {
    pub(crate) name: String,
    pub(crate) calls: i64,
    pub(crate) total_ns: i64,
    pub(crate) self_ns: i64,
    /// Both are cumulative, by the time that each call returned.
    pub(crate) calls_series: Series,
    pub(crate) self_series: Series,
    /// Sizes in bytes within the window, rising, each with its count.
    pub(crate) sizes: Vec<(i64, i64)>,
    pub(crate) sequence: Vec<u64>,
}

impl Store {
    /// Replaces an earlier one of the same variant and tool.
    pub(crate) fn add_trace(&self, trace: &TraceRecord) -> Result<(), StoreError> {
        let (key, encode) = (params![trace.variant as i64, trace.tool], |it: &Series| {
            encode_pairs(it.points().iter().copied())
        });
        self.transaction(|db| {
            for (table, column) in [("calls", "trace"), ("trace_lines", "trace"), ("traces", "id")] {
                db.execute(&format!("DELETE FROM {table} WHERE {column} IN (SELECT id FROM traces WHERE variant = ?1 AND tool = ?2)"), key)?;
            }
            let row = params![trace.variant as i64, trace.tool, trace.duration_ns, serde_json::json!(trace.about).to_string()];
            let id: i64 = db.query_row("INSERT INTO traces VALUES (NULL, ?1, ?2, ?3, ?4) RETURNING id", row, |row| row.get(0))?;
            let mut insert = db.prepare("INSERT INTO trace_lines VALUES (?1, ?2, ?3, ?4)")?;
            (0..).zip(&trace.lines).try_for_each(|(number, it)| insert.execute(params![id, number, it.time_ns, it.text]).map(drop))?;
            let mut insert = db.prepare("INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)")?;
            trace.functions.iter().try_for_each(|it| {
                let (calls, own) = (encode(&it.calls_series), encode(&it.self_series));
                let (sizes, sequence) = (encode_pairs(it.sizes.iter().copied()), serde_json::json!(it.sequence).to_string());
                insert.execute(params![id, it.name, it.calls, it.total_ns, it.self_ns, calls, own, sizes, sequence]).map(drop)
            })
        })
    }

    /// By variant, with uftrace's first.
    pub(crate) fn traces(&self) -> Result<Vec<TraceRecord>, StoreError> {
        let sql = "SELECT id, variant, tool, duration_ns, about FROM traces \
                   WHERE variant IN (SELECT id FROM variants) ORDER BY variant, tool DESC";
        let heads: Vec<(i64, u32, Tool, i64, String)> = self.rows(sql, [], |row| row.try_into())?;
        let whole = |(id, variant, tool, duration_ns, about): (i64, u32, Tool, i64, String)| {
            let about = serde_json::from_str(&about)
                .map_err(|cause| self.damaged(format!("a trace is unreadable ({cause})")))?;
            let lines = self.rows(
                "SELECT time_ns, text FROM trace_lines WHERE trace = ?1 ORDER BY id",
                [id],
                |row| {
                    Ok(LogLine {
                        time_ns: row.get(0)?,
                        text: row.get(1)?,
                        stream: Stream::Measured,
                        transient: false,
                    })
                },
            )?;
            let sql = "SELECT name, calls, total_ns, self_ns, calls_series, self_series, sizes, sequence FROM calls WHERE trace = ?1";
            let functions = self.rows(sql, [id], |row| {
                let pairs = |column| {
                    row.get::<_, Vec<u8>>(column).map(|bytes| decode_pairs(&bytes).collect::<Vec<_>>())
                };
                Ok(Calls {
                    name: row.get(0)?,
                    calls: row.get(1)?,
                    total_ns: row.get(2)?,
                    self_ns: row.get(3)?,
                    calls_series: pairs(4)?.into_iter().collect(),
                    self_series: pairs(5)?.into_iter().collect(),
                    sizes: pairs(6)?,
                    sequence: serde_json::from_str(&row.get::<_, String>(7)?).unwrap_or_default(),
                })
            })?;
            Ok(TraceRecord { variant: variant as usize, tool, duration_ns, about, lines, functions })
        };
        heads.into_iter().map(whole).collect()
    }
}
