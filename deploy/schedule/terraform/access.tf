# The scheduler may start a job as the worker. Only the worker touches images.

locals {
  input_bucket    = split("/", var.input)[2]
  template_bucket = split("/", var.template)[2]
  repository      = regex("^(?P<location>.+)-docker\\.pkg\\.dev/(?P<project>[^/]+)/(?P<name>[^/]+)/", var.image)

  # The config, and options such as label_file, may name files in further buckets.
  option_buckets = [for value in concat(values(var.options), [var.config]) : split("/", value)[2] if can(regex("^gs://[^/]+", value))]
  further_buckets = setsubtract(
    concat([local.template_bucket], local.option_buckets, var.read_buckets),
    [local.input_bucket],
  )
}

resource "google_service_account" "scheduler" {
  account_id   = "${var.name}-scheduler"
  display_name = "Launches the rebuilds of ${var.name}"
}

resource "google_project_iam_member" "scheduler" {
  project = var.project
  role    = "roles/dataflow.developer"
  member  = google_service_account.scheduler.member
}

resource "google_service_account_iam_member" "scheduler" {
  service_account_id = google_service_account.worker.name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.scheduler.member
}

resource "google_storage_bucket_iam_member" "scheduler" {
  for_each = {
    template = { bucket = local.template_bucket, role = "roles/storage.objectViewer" }
    temp     = { bucket = google_storage_bucket.temp.name, role = "roles/storage.objectUser" }
  }

  bucket = each.value.bucket
  role   = each.value.role
  member = google_service_account.scheduler.member
}

resource "google_service_account" "worker" {
  account_id   = "${var.name}-worker"
  display_name = "Runs the launcher and the workers of ${var.name}"
}

data "google_iam_role" "dataflow_worker" {
  name = "roles/dataflow.worker"
}

# Granted on the project, Google's role reads and creates objects in every bucket. This is a copy without storage,
# which is granted by the bucket below. Each apply takes over Google's changes to the role.
resource "google_project_iam_custom_role" "worker" {
  role_id = "${replace(var.name, "-", "_")}_worker"
  title   = "Dataflow worker of ${var.name}, without storage"
  permissions = [
    for permission in data.google_iam_role.dataflow_worker.included_permissions : permission
    if !startswith(permission, "storage.")
  ]
}

resource "google_project_iam_member" "worker" {
  project = var.project
  role    = google_project_iam_custom_role.worker.name
  member  = google_service_account.worker.member
}

resource "google_artifact_registry_repository_iam_member" "worker" {
  project    = local.repository.project
  location   = local.repository.location
  repository = local.repository.name
  role       = "roles/artifactregistry.reader"
  member     = google_service_account.worker.member
}

resource "google_storage_bucket_iam_member" "worker" {
  for_each = {
    input    = { bucket = local.input_bucket, role = "roles/storage.objectViewer" }
    datasets = { bucket = google_storage_bucket.datasets.name, role = "roles/storage.objectUser" }
    temp     = { bucket = google_storage_bucket.temp.name, role = "roles/storage.objectUser" }
    # Beam looks the bucket up before it stages a file, and objectUser lacks storage.buckets.get.
    staging = { bucket = google_storage_bucket.temp.name, role = "roles/storage.legacyBucketReader" }
  }

  bucket = each.value.bucket
  role   = each.value.role
  member = google_service_account.worker.member
}

resource "google_storage_bucket_iam_member" "worker_reads" {
  for_each = local.further_buckets

  bucket = each.value
  role   = "roles/storage.objectViewer"
  member = google_service_account.worker.member
}
