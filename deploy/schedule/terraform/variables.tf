variable "project" {
  description = "The id of the Google Cloud project."
  type        = string
}

variable "region" {
  description = "Where the buckets, the schedule and the workers are."
  type        = string
}

variable "name" {
  description = "Names the job, and starts the names of the buckets and service accounts."
  type        = string
  default     = "imagenet-beam"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,18}[a-z0-9]$", var.name))
    error_message = "Use 2 to 20 lower-case letters, digits and hyphens, starting with a letter."
  }
}

variable "image" {
  description = "The image that Cloud Build made, in Artifact Registry."
  type        = string

  validation {
    condition     = can(regex("^[a-z0-9-]+-docker\\.pkg\\.dev/[^/]+/[^/]+/.+", var.image))
    error_message = "Write it as LOCATION-docker.pkg.dev/PROJECT/REPOSITORY/NAME:TAG."
  }
}

variable "template" {
  description = "The Flex Template that Cloud Build wrote."
  type        = string

  validation {
    condition     = can(regex("^gs://[^/]+/.+", var.template))
    error_message = "Write it as gs://BUCKET/NAME.json."
  }
}

variable "config" {
  description = "The dataset's config, such as a copy of ../dataset.toml. Without one, a single split is rebuilt."
  type        = string
  default     = null

  validation {
    condition     = var.config == null || can(regex("^gs://[^/]+/.+", var.config))
    error_message = "Write it as gs://BUCKET/NAME.toml."
  }
}

variable "input" {
  description = "The prefix that {input} stands for in the config, or else the archives. Workers may read this whole bucket."
  type        = string

  validation {
    condition     = can(regex("^gs://[^/]+/.+", var.input))
    error_message = "Write it as gs://BUCKET/NAME."
  }
}

variable "options" {
  description = "More parameters of the template, such as label_file or split."
  type        = map(string)
  default     = {}
}

variable "read_buckets" {
  description = "The names of more buckets that workers may read, such as those that only a config file names."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.read_buckets : can(regex("^[a-z0-9._-]+$", name))])
    error_message = "Write each bucket's bare name, without gs://."
  }
}

variable "keep" {
  description = "How many versions stay."
  type        = number
  default     = 3
}

variable "schedule" {
  description = "A cron expression, in UTC."
  type        = string
  default     = "0 3 * * *"
}

variable "max_workers" {
  description = "The most machines that one rebuild may use."
  type        = number
  default     = 8
}

variable "num_workers" {
  description = "How many machines a rebuild starts with. The default is max_workers."
  type        = number
  default     = null
}

variable "alert_email" {
  description = "Who hears of a failure."
  type        = string
}
