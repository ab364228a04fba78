//! Tables as Ed-Fi resources, and a client that follows an Ed-Fi server.
