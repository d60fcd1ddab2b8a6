# Cloud Scheduler launches the Flex Template with command=rebuild. docs/scheduling.md has the commands.

terraform {
  required_version = ">= 1.7"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }
}

provider "google" {
  project = var.project
  region  = var.region
}

locals {
  # Dataflow scales by the size of a stage's input, and a task is small however many images it stands for.
  num_workers = coalesce(var.num_workers, var.max_workers)

  parameters = {
    command             = "rebuild"
    config              = var.config
    input               = var.input
    output              = google_storage_bucket.datasets.url
    keep                = tostring(var.keep)
    sdk_container_image = var.image
  }
}

resource "google_storage_bucket" "datasets" {
  name                        = "${var.project}-${var.name}"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  # Every build deletes parts as large as its output, and soft delete would bill for them for a week.
  soft_delete_policy {
    retention_duration_seconds = 0
  }
}

resource "google_storage_bucket" "temp" {
  name                        = "${var.project}-${var.name}-temp"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  soft_delete_policy {
    retention_duration_seconds = 0
  }

  lifecycle_rule {
    condition {
      age = 7
    }
    action {
      type = "Delete"
    }
  }
}

resource "google_cloud_scheduler_job" "rebuild" {
  name      = var.name
  schedule  = var.schedule
  time_zone = "Etc/UTC"

  http_target {
    http_method = "POST"
    uri         = "https://dataflow.googleapis.com/v1b3/projects/${var.project}/locations/${var.region}/flexTemplates:launch"
    headers     = { "Content-Type" = "application/json" }

    body = base64encode(jsonencode({
      launchParameter = {
        # Dataflow refuses a second running job of one name, so runs do not pile up.
        jobName              = var.name
        containerSpecGcsPath = var.template
        parameters           = merge(var.options, { for name, value in local.parameters : name => value if value != null })
        environment = {
          serviceAccountEmail = google_service_account.worker.email
          tempLocation        = "${google_storage_bucket.temp.url}/temp"
          stagingLocation     = "${google_storage_bucket.temp.url}/staging"
          machineType         = "n2-standard-4"
          numWorkers          = local.num_workers
          maxWorkers          = var.max_workers
        }
      }
    }))

    oauth_token {
      service_account_email = google_service_account.scheduler.email
    }
  }

  lifecycle {
    precondition {
      condition     = local.num_workers >= 1 && local.num_workers <= var.max_workers
      error_message = "num_workers must be from 1 to max_workers."
    }
  }
}

output "root" {
  description = "What to give `verify` and the readers, which follow its pointer."
  value       = local.parameters.output
}
