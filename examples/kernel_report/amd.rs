//! A shader through naga's SPIR-V and Mesa's RADV, which compiles with no device under `RADV_FORCE_FAMILY`.

use crate::Resources;
use anyhow::{Context, Result};
use ash::{khr::pipeline_executable_properties as properties, vk};
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use uopsd::kernel::Shader;

/// More than any shader binds.
const BUFFERS: u32 = 12;
/// What one SIMD holds at most.
const SUBGROUPS: f64 = 16.0;

/// It lasts as long as the process, so it frees nothing.
pub struct Compiler {
    _library: ash::Entry,
    device: ash::Device,
    properties: properties::Device,
    layout: vk::PipelineLayout,
}

impl Compiler {
    pub fn open() -> Result<Self> {
        // SAFETY: each call is given structures that outlive it, and handles of this instance.
        unsafe {
            let library = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let instance =
                library.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let is_amd =
                |&device: &vk::PhysicalDevice| instance.get_physical_device_properties(device).vendor_id == 0x1002;
            let physical =
                instance.enumerate_physical_devices()?.into_iter().find(is_amd).context("RADV was not found")?;
            let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
            let mut statistics =
                vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
            let extensions = [properties::NAME.as_ptr(), ash::khr::cooperative_matrix::NAME.as_ptr()];
            let wanted =
                vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
            let device = instance.create_device(physical, &wanted.push_next(&mut statistics), None)?;

            let buffer = vk::DescriptorSetLayoutBinding::default()
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE);
            let bindings = Vec::from_iter((0..BUFFERS).map(|binding| buffer.binding(binding)));
            let sets = [device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            )?];
            let layout =
                device.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&sets), None)?;
            Ok(Self { properties: properties::Device::new(&instance, &device), _library: library, device, layout })
        }
    }

    pub fn compile(&self, shader: &Shader) -> Result<Resources> {
        // As the runtime compiles it.
        let options = spv::Options {
            lang_version: (1, 5),
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            bounds_check_policies: BoundsCheckPolicies { index: BoundsCheckPolicy::Unchecked, ..Default::default() },
            force_loop_bounding: false,
            ..Default::default()
        };
        let words = spv::write_vec(&shader.module, &shader.validation, &options, None)?;
        // SAFETY: as in `open`. Statistics are integers, and each representation is given a buffer of its size.
        let (statistics, code) = unsafe {
            let module = self.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&words), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .flags(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE)
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main");
            let captured = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
                | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
            let wanted = vk::ComputePipelineCreateInfo::default().flags(captured).stage(stage).layout(self.layout);
            let pipelines = self.device.create_compute_pipelines(vk::PipelineCache::null(), &[wanted], None);
            let executable =
                vk::PipelineExecutableInfoKHR::default().pipeline(pipelines.map_err(|failure| failure.1)?[0]);

            let statistics = self.properties.get_pipeline_executable_statistics(&executable)?.into_iter();
            let statistics = Vec::from_iter(
                statistics.map(|one| (one.name_as_c_str().map(|name| name.to_owned()), one.value.u64 as usize)),
            );
            let mut forms = self.properties.get_pipeline_executable_internal_representations(&executable)?;
            let mut texts = Vec::from_iter(forms.iter().map(|form| vec![0_u8; form.data_size]));
            forms.iter_mut().zip(&mut texts).for_each(|(form, text)| form.p_data = text.as_mut_ptr().cast());
            let fill = self.properties.fp().get_pipeline_executable_internal_representations_khr;
            fill(self.device.handle(), &executable, &mut (forms.len() as u32), forms.as_mut_ptr()).result()?;
            let at =
                forms.iter().position(|form| form.name_as_c_str() == Ok(c"ACO IR")).context("RADV gave no code")?;
            (statistics, String::from_utf8_lossy(&texts[at]).into_owned())
        };
        let statistic = |name: &std::ffi::CStr| {
            let found = statistics.iter().find(|(given, _)| given.as_deref() == Ok(name));
            found.map(|statistic| statistic.1).with_context(|| format!("RADV gave no {name:?}"))
        };
        Ok(Resources {
            registers: statistic(c"VGPRs")?,
            spilled_bytes: statistic(c"Scratch size")?,
            workgroup_bytes: statistic(c"LDS size")?,
            occupancy: (statistic(c"Subgroups per SIMD")? as f64 / SUBGROUPS).min(1.0),
            loads: (code.matches(" buffer_load_dwordx4").count(), code.matches(" buffer_load_").count()),
            tensor_instructions: code.matches("v_wmma").count(),
        })
    }
}
