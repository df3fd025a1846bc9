//! How much memory is free. wgpu does not say, so each API is asked in its own way.

use super::DeviceKind;

fn host() -> sysinfo::System {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system
}

/// Free or not.
pub fn all_of_host() -> u64 {
    let system = host();
    system.total_memory().min(system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory))
}

pub fn of_host() -> u64 {
    let system = host();
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container)
}

pub fn used_by_process() -> Option<u64> {
    let (mut system, own) = (sysinfo::System::new(), sysinfo::get_current_pid().ok()?);
    let memory = sysinfo::ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[own]), false, memory);
    Some(system.process(own)?.memory())
}

pub fn of_adapter(adapter: &wgpu::Adapter, kind: DeviceKind) -> Option<u64> {
    let reported = match adapter.get_info().backend {
        #[cfg(not(target_os = "macos"))]
        wgpu::Backend::Vulkan => vulkan(adapter, kind),
        #[cfg(target_os = "macos")]
        wgpu::Backend::Metal => metal(adapter),
        #[cfg(windows)]
        wgpu::Backend::Dx12 => dx12(adapter),
        _ => None,
    };
    match kind {
        DeviceKind::Discrete => reported,
        // Apple's figure already leaves the system its share, and macOS compresses and pages the rest.
        DeviceKind::Integrated if cfg!(target_os = "macos") => reported,
        // Other integrated GPUs share the host's memory, and report it whether or not it is free.
        DeviceKind::Integrated => Some(reported.unwrap_or(u64::MAX).min(of_host())),
        DeviceKind::Cpu | DeviceKind::Software => Some(of_host()),
    }
}

#[cfg(not(target_os = "macos"))]
fn vulkan(adapter: &wgpu::Adapter, kind: DeviceKind) -> Option<u64> {
    use ash::vk;
    // SAFETY: the adapter is only queried.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, device) = (adapter.shared_instance().raw_instance(), adapter.raw_physical_device());
    // SAFETY: `device` belongs to `instance`.
    let memory = unsafe { instance.get_physical_device_memory_properties(device) };
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let has_budget = adapter.physical_device_capabilities().supports_extension(ash::ext::memory_budget::NAME);
    if has_budget {
        let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
        // SAFETY: as above, and the device has the extension.
        unsafe { instance.get_physical_device_memory_properties2(device, &mut properties) };
    }
    let heaps = memory.memory_heaps_as_slice().iter().zip(budget.heap_budget);
    // An integrated GPU's own heap can be a token 512 MiB beside the one it shares with the host.
    let usable = heaps
        .filter(|(heap, _)| kind != DeviceKind::Discrete || heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    usable.map(|(heap, budget)| if has_budget { budget } else { heap.size }).max()
}

#[cfg(target_os = "macos")]
fn metal(adapter: &wgpu::Adapter) -> Option<u64> {
    use objc2_metal::MTLDevice;
    // SAFETY: the adapter is only queried.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() }?;
    Some(adapter.raw_device().recommendedMaxWorkingSetSize())
}

#[cfg(windows)]
fn dx12(adapter: &wgpu::Adapter) -> Option<u64> {
    use windows::Win32::Graphics::Dxgi::{DXGI_MEMORY_SEGMENT_GROUP_LOCAL, DXGI_QUERY_VIDEO_MEMORY_INFO};
    let mut memory = DXGI_QUERY_VIDEO_MEMORY_INFO::default();
    // SAFETY: the adapter is only queried, into a structure that outlives the call.
    unsafe {
        let adapter = adapter.as_hal::<wgpu::hal::api::Dx12>()?;
        adapter.as_raw().QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &mut memory).ok()?;
    }
    Some(memory.Budget.saturating_sub(memory.CurrentUsage))
}
