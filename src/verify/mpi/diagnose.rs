//! The likely cause of a failed check, from what the check and the ranks have shown.

use rbuild_probe::protocol::{Rank, Symptom, Vendor};

use super::ready_devices;

/// What is known when a check fails.
#[derive(Default)]
pub struct Evidence<'a> {
    pub check: &'a str,
    pub symptom: Option<Symptom>,
    /// Searched only for the words of other programs, such as the loader and UCX.
    pub output: &'a str,
    pub ranks: &'a [Rank],
    /// The checks that have failed before this one.
    pub failed: &'a [&'a str],
    pub gpu: Option<Vendor>,
    /// The release of the toolkit that the MPI was built with.
    pub toolkit: Option<(u32, u32)>,
    /// Whether the environment offers a UCX ahead of the intended one.
    pub has_other_ucx: bool,
    pub uses_ucc: bool,
    pub is_cray: bool,
    pub has_cray_gpu_switch: bool,
}

const OLD_RUNTIME_SIGNS: [&str; 5] = [
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    "driver version is insufficient",
    "version `hip_",
    "version `ROCR_",
];

impl Evidence<'_> {
    fn shows(&self, symptom: Symptom) -> bool {
        self.symptom == Some(symptom)
    }

    pub fn likely_cause(&self) -> Option<String> {
        let says = |text: &str| self.output.contains(text);
        let has_ucx_layer = self
            .ranks
            .iter()
            .any(|rank| rank.pml.as_deref() == Some("ucx"));
        let cause = match self.check {
            _ if self.shows(Symptom::WrongWorld) => {
                "the launcher belongs to another MPI, or lacks this one's PMI; use the MPI's own, or give srun the right --mpi"
            }
            _ if says("GTL library is not linked") => {
                "MPICH_GPU_SUPPORT_ENABLED is set, and Cray's GTL library was not found; load a craype-accel module, or pass --gpu"
            }
            _ if self.shows(Symptom::IgnoredSettings) => {
                "the install's etc/openmpi-mca-params.conf lacks its settings, which --rebuild brings back; or ~/.openmpi overrides them; or UCX cannot start here"
            }
            _ if says("failed to open ipc mem handle") => {
                "UCX's rocm_ipc stops where two devices have no peer access; set UCX_TLS=^rocm_ipc in the module"
            }
            "mpi.pml" => {
                "its parameter files or your variables keep UCX out; see `ompi_info --param pml all`"
            }
            "mpi.fabric" => {
                "UCX or libfabric was built without the fabric's headers, or UCX_TLS, UCX_NET_DEVICES or FI_PROVIDER leaves it out"
            }
            "gpu.ipc" => {
                "UCX_TLS leaves the IPC transport out, or the batch system hides each rank's device from the others"
            }
            "mpi.datatypes" | "gpu.datatypes" | "gpu.uneven" | "mpi.spawn" | "mpi.sessions"
                if self.uses_ucc =>
            {
                "Open MPI gives UCC calls that it cannot take on every rank; build it with rbuild's patches, or set OMPI_MCA_coll_ucc_enable=0"
            }
            "mpi.accumulatepairs" if has_ucx_layer => {
                "Open MPI's one-sided calls over UCX mishandle pairs that have padding; build it with rbuild's patches, or set OMPI_MCA_osc=^ucx"
            }
            "mpi.matched" if has_ucx_layer && self.shows(Symptom::Crash) => {
                "before 5.0.10, Open MPI 5 crashes on a matched receive over UCX; build it with rbuild's patches, or set OMPI_MCA_pml=ob1"
            }
            "mpi.idup" if has_ucx_layer => {
                "Open MPI mixes the messages of MPI_Comm_idup with those of other collectives; build it with rbuild's patches"
            }
            "mpi.launch" if self.shows(Symptom::NoLauncher) => {
                "the launcher is missing; name the site's with --launcher"
            }
            _ if says("Permission denied") && says("/dev/") => {
                "this user may not open the device; add them to its group, usually `render` or `video`"
            }
            "mpi.library" => "another MPI comes first on LD_LIBRARY_PATH; unload it",
            "mpi.ucx" | "mpi.launch" if self.shows(Symptom::WrongLibrary) || self.has_other_ucx => {
                "another UCX shadows this MPI's own; take it off LD_LIBRARY_PATH and LD_PRELOAD"
            }
            _ => {
                return self
                    .gpu_cause()
                    .or_else(|| self.general_cause().map(String::from));
            }
        };
        Some(cause.into())
    }

    fn gpu_cause(&self) -> Option<String> {
        let vendor = self.gpu?;
        let is_about_gpu = |check: &str| {
            check.starts_with("gpu.") || check.contains(&format!(".{}.", vendor.feature()))
        };
        let has_old_sign = OLD_RUNTIME_SIGNS
            .iter()
            .any(|sign| self.output.contains(sign));
        if !is_about_gpu(self.check) && !has_old_sign {
            return None;
        }
        let lacks_gtl = self.ranks.is_empty()
            || self
                .ranks
                .iter()
                .any(|rank| rank.library("libmpi_gtl_").is_none());
        let runtimes = ready_devices(self.ranks).map(|facts| facts.runtime);
        let older = runtimes
            .min()
            .zip(self.toolkit)
            .filter(|(runtime, built)| runtime < built);
        let lacks_component = [self.check]
            .iter()
            .chain(self.failed)
            .any(|check| check.starts_with("link.") && is_about_gpu(check));
        let is_reduction = [
            "reduce",
            "inplace",
            "float",
            "double",
            "minloc",
            "userop",
            "scan",
            "accumulate",
            "uneven",
        ]
        .iter()
        .any(|call| self.check.contains(call));
        Some(match older {
            _ if self.is_cray && lacks_gtl => {
                "Cray MPICH needs its GTL library for GPU buffers; load a craype-accel module, or put the library in LD_PRELOAD".into()
            }
            _ if self.is_cray && !self.has_cray_gpu_switch => "Cray MPICH needs MPICH_GPU_SUPPORT_ENABLED=1; for a module, set it in the host group or name it in --keep-env".into(),
            _ if lacks_component => format!("this MPI or its UCX was built without {vendor} support, or has lost a component"),
            _ if self.failed.contains(&"mpi.ucx") => "the UCX that shadows this MPI's own has no GPU support".into(),
            Some(((major, minor), (built_major, built_minor))) => {
                format!("the host's {vendor} {major}.{minor} is older than the {built_major}.{built_minor} that this MPI was built with")
            }
            None if has_old_sign => format!("the host's {vendor} driver or runtime is older than the one that this MPI was built with"),
            None if self.check == "gpu.device" => format!("the {vendor} runtime is missing, or does not match the driver"),
            None if !self.check.starts_with("gpu.") => format!("the component cannot find or load the {vendor} runtime"),
            None if vendor == Vendor::Rocm && is_reduction && self.shows(Symptom::Crash) => {
                "the CPU does each reduction that UCC does not, and on this host it cannot read device memory".into()
            }
            None if self.shows(Symptom::Crash) => {
                "MPI took the device pointer for host memory; check that UCX_TLS leaves the GPU transports on".into()
            }
            None => return None,
        })
    }

    fn general_cause(&self) -> Option<&'static str> {
        let says = |text: &str| self.output.contains(text);
        Some(match self.check {
            "mpi.launch" if says("error while loading") || says("symbol lookup error") => {
                "a library of the MPI is missing, or another one shadows it on LD_LIBRARY_PATH"
            }
            "mpi.launch" if says("pml") || says("PML") => {
                "Open MPI could not start the transport that its settings name"
            }
            "mpi.launch" => return None,
            _ if self.shows(Symptom::FellBackFromUcc) => {
                "UCC did not start, or does not take this call; UCC_LOG_LEVEL=debug tells which"
            }
            "mpi.crossget" if self.shows(Symptom::UnwrittenData) => {
                "a flush that ignores waiting requests, as in UCX without rbuild's patch"
            }
            _ if self.shows(Symptom::Hang) => {
                "a rank hangs: a deadlock, a network that drops messages, or too short a --check-timeout"
            }
            _ if self.shows(Symptom::Crash) => "a rank crashed or was killed",
            _ if self.check.contains("kernel.") && !self.check.ends_with("halo") => {
                "faulty memory, or a miscompiled kernel"
            }
            _ if self.shows(Symptom::WrongData) || self.shows(Symptom::UnwrittenData) => {
                "the transport, or a library in LD_PRELOAD, damages data"
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use rbuild_probe::protocol::{DeviceFacts, DeviceState};

    use super::*;

    #[test]
    fn a_runtime_is_blamed_only_when_it_is_older_than_the_builds() {
        let cause = |runtime| {
            let facts = DeviceFacts {
                name: String::new(),
                address: String::new(),
                on_host: 1,
                out_of_reach: Vec::new(),
                runtime,
                stand_in: false,
            };
            let ranks = [Rank {
                device: Some(DeviceState::Ready(facts)),
                ..Rank::default()
            }];
            let evidence = Evidence {
                check: "gpu.bcast",
                symptom: Some(Symptom::Crash),
                ranks: &ranks,
                gpu: Some(Vendor::Cuda),
                toolkit: Some((12, 9)),
                ..Evidence::default()
            };
            evidence.likely_cause().unwrap()
        };
        assert!(cause((11, 8)).contains("CUDA 11.8 is older than the 12.9"));
        assert!(!cause((13, 0)).contains("older"));
    }

    #[test]
    fn cray_mpich_is_asked_for_its_gtl_library_and_then_its_switch() {
        let cause = |libraries: &[&str], has_cray_gpu_switch| {
            let ranks = [Rank {
                libraries: libraries.iter().map(|&path| path.into()).collect(),
                ..Rank::default()
            }];
            let evidence = Evidence {
                check: "gpu.sendrecv",
                symptom: Some(Symptom::Crash),
                ranks: &ranks,
                gpu: Some(Vendor::Rocm),
                is_cray: true,
                has_cray_gpu_switch,
                ..Evidence::default()
            };
            evidence.likely_cause().unwrap()
        };
        let gtl = ["/opt/cray/pe/lib64/libmpi_gtl_hsa.so.0"];
        assert!(cause(&[], true).contains("GTL library"));
        assert!(cause(&gtl, false).contains("MPICH_GPU_SUPPORT_ENABLED=1"));
        assert!(!cause(&gtl, true).contains("Cray"));
    }
}
