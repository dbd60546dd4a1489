//! What becomes of the images that a compose file builds.

use super::project::Project;
use super::service::Service;
use super::yaml::Node;
use anyhow::Result;
use nemesis::Reference;

/// Has each service whose image is built name an archive. Those with the same `build` share one, so that they can be
/// replicas. So does one that only names the image, which a registry would take for somebody else's.
pub fn use_archives(project: &Project, services: &mut [Service]) -> Result<()> {
    let reference = |service: &Service| Reference::parse(&service.image, "".as_ref()).ok();
    let (mut builds, mut names) = (Vec::<(Node, String)>::new(), Vec::new());
    for service in services.iter_mut() {
        let Some(build) = service.source.get("build") else { continue };
        let earlier = builds.iter().find(|(other, _)| other == build).map(|(_, archive)| archive.clone());
        let archive = earlier.clone().unwrap_or(format!("./{}.tar", service.name));
        if earlier.is_none() {
            let default = format!("{}-{}", project.name()?, service.name);
            let image = if service.image.is_empty() { &default } else { &service.image };
            let advice = format!("run `docker compose build`, and then `docker save -o {archive} {image}`");
            project.note(build, format!("no image is built; {advice} beside the target file"));
            builds.push((build.clone(), archive.clone()));
        }
        names.extend(reference(service).map(|name| (name, archive.clone())));
        service.image = archive;
    }
    for service in services {
        if let Some((_, archive)) = names.iter().find(|(name, _)| Some(name) == reference(service).as_ref()) {
            service.image = archive.clone();
        }
    }
    Ok(())
}
