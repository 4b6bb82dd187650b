//! The four ways in which Azure names an image, brought into one form that can be compared.

use serde::Deserialize;

/// An image as Azure sends it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageReference {
    pub id: Option<String>,
    shared_gallery_image_id: Option<String>,
    community_gallery_image_id: Option<String>,
    publisher: Option<String>,
    offer: Option<String>,
    sku: Option<String>,
    version: Option<String>,
    /// What `latest` stood for when a VM was created.
    exact_version: Option<String>,
}

/// An image, in lower case.
#[derive(Debug)]
pub struct Image {
    pub source: Source,
    /// Its resource id or its `publisher:offer:sku`, without the version.
    pub name: String,
    /// The version that is asked for, unless that is the latest or the image has no versions.
    pub pinned_version: Option<String>,
    /// The version that a VM runs, if Azure tells.
    pub exact_version: Option<String>,
}

/// Where an image comes from. One image can have a name in several of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Resource,
    SharedGallery,
    CommunityGallery,
    Marketplace,
}

impl ImageReference {
    /// The image, if it names one.
    pub fn image(&self) -> Option<Image> {
        let text = |field: &Option<String>| field.as_ref().filter(|text| !text.is_empty()).map(|it| it.to_lowercase());
        let ids = [
            (Source::Resource, &self.id),
            (Source::SharedGallery, &self.shared_gallery_image_id),
            (Source::CommunityGallery, &self.community_gallery_image_id),
        ];
        let (source, name, version) = match ids.into_iter().find_map(|(source, id)| Some((source, text(id)?))) {
            Some((source, id)) => match id.rsplit_once("/versions/") {
                Some((name, version)) => (source, name.to_owned(), Some(version.to_owned())),
                None => (source, id, None),
            },
            None => {
                let name = [text(&self.publisher)?, text(&self.offer)?, text(&self.sku)?].join(":");
                (Source::Marketplace, name, text(&self.version))
            }
        };
        let pinned_version = version.filter(|version| version != "latest");
        let exact_version = pinned_version.clone().or_else(|| text(&self.exact_version));
        Some(Image { source, name, pinned_version, exact_version })
    }
}

/// Whether one version is known to come before another. Each is numbers with dots between them.
pub fn is_older(version: &str, other: &str) -> bool {
    let numbers = |version: &str| version.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>();
    numbers(version).zip(numbers(other)).is_some_and(|(version, other)| version < other)
}
