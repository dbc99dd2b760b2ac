//! Work whose energy is exactly known, however loaded the machine is: it has the meter add its cost to a counter.

use crate::support::*;

/// Runs take turns at the counter, and so cannot be `--together`.
pub const EXACTLY: &str = "--meter 'joules,every=15ms,timeout=60s:. ./meter' --no-repeat --idle 0";
/// For a repository that [`Sandbox::history`] made as `repo`. A commit costs 100 mJ, and its rise.
pub const OF_HISTORY: &str = "--repo repo --build '! grep error version.h && cp version.h built' \
                              '! grep abort built && sh {checkout}/../spend $((100 + $(sed -n s/.*RISE//p built)))'";

/// Energy is interpolated at a window's edges, so the counter moves only between readings that are well within it.
const METER: &str = r#"read -r sum step < counter
if read -r amount < owed; then
    step=$(((step + 1) % 4))
    [ $step != 3 ] || sum=$((sum + amount))
    [ $step != 0 ] || { : > owed; echo > paid; }
    echo $sum $step > counter
fi
echo $sum mJ"#;
const SPEND: &str = r#"cd "${0%spend}."; echo $1 > owed; read -r nothing < paid"#;

impl Sandbox {
    /// One in which `sh spend N` uses N mJ.
    pub fn spending() -> Self {
        let sandbox = Self::new();
        [("meter", METER), ("spend", SPEND), ("counter", "1 0\n"), ("owed", "")]
            .iter()
            .for_each(|(name, text)| sandbox.write(name, text));
        sandbox.sh("mkfifo paid");
        sandbox
    }
}
