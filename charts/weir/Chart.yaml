apiVersion: v2
name: weir
description: A Kubernetes operator that runs data pipelines under safety policies
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [operator, redis, pipeline]
