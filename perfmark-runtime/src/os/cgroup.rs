//! How long the process's cgroup has been throttled for using up its CPU quota.

use super::scheduler::field;
use crate::vocabulary::Nanos;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// The `cpu.stat` of a cgroup that has a quota.
pub struct Quota(PathBuf);

impl Quota {
    /// That of the process's own cgroup, or else of the nearest one around it.
    pub fn find() -> Option<Self> {
        Self::find_in(Path::new("/sys/fs/cgroup"), &read_to_string("/proc/self/cgroup").ok()?)
    }

    fn find_in(mount: &Path, memberships: &str) -> Option<Self> {
        memberships.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let root = match controllers {
                "" => mount.to_owned(),
                _ => controllers.split(',').any(|name| name == "cpu").then(|| mount.join("cpu"))?,
            };
            let groups = Path::new(group.trim_start_matches('/')).ancestors();
            groups.map(|group| Self(root.join(group).join("cpu.stat"))).find(Self::has_had_periods)
        })
    }

    fn has_had_periods(&self) -> bool {
        read_to_string(&self.0)
            .is_ok_and(|text| field(&text, "nr_periods ").is_some_and(|count| count != "0"))
    }

    /// Summed over all CPUs. It grows when a throttling ends.
    pub fn throttled(&self) -> Option<Nanos> {
        let text = read_to_string(&self.0).ok()?;
        let number = |name: &str| field(&text, name)?.parse::<u64>().ok();
        let of_version_2 = number("throttled_usec ").map(|micros| micros.saturating_mul(1000));
        of_version_2.or_else(|| number("throttled_time ")).map(Nanos)
    }
}

#[cfg(all(test, not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_quota_is_found_in_both_versions() {
        let mount = std::env::temp_dir().join(format!("perfmark-cgroup-{}", std::process::id()));
        for (group, text) in [
            ("pod", "usage_usec 9\nnr_periods 5\nthrottled_usec 70\n"),
            ("pod/app", "nr_periods 0\nthrottled_usec 0\n"),
            ("cpu", "nr_periods 3\nnr_throttled 1\nthrottled_time 42\n"),
        ] {
            std::fs::create_dir_all(mount.join(group)).unwrap();
            std::fs::write(mount.join(group).join("cpu.stat"), text).unwrap();
        }
        let throttled = |memberships| Quota::find_in(&mount, memberships)?.throttled();
        assert_eq!(throttled("0::/pod/app\n"), Some(Nanos(70_000)));
        assert_eq!(throttled("3:cpuset:/pod\n2:cpu,cpuacct:/docker/abc\n0::/\n"), Some(Nanos(42)));
        assert_eq!(throttled("0::/other\n"), None);
        std::fs::remove_dir_all(mount).unwrap();
    }
}
