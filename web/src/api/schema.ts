// Made by `npm run types` from crates/server/openapi.json. Do not edit.

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Answer: {
            columns: components["schemas"]["Column"][];
            rows: components["schemas"]["Values"][];
            truncated: boolean;
        };
        AppliedSchema: {
            inserted: number;
            updated: number;
            deleted: number;
            conflicts: number;
            version: string;
            tables: components["schemas"]["TableCounts"][];
            state?: components["schemas"]["StateId"] | null;
            conflict_details?: components["schemas"]["ConflictSummary"][];
            violations?: number | null;
            violation_details?: components["schemas"]["Violation"][];
            renumbered?: components["schemas"]["Renumbered"][];
            favored?: number | null;
            dry_run?: boolean;
            seen?: string | null;
            notices?: string[];
            changes: string[];
        };
        Attachment: {
            id: string;
            name: string | null;
            content_type: string | null;
            bytes: number;
            stored_in: string;
        };
        AttachmentWritten: {
            inserted: number;
            updated: number;
            deleted: number;
            conflicts: number;
            version: string;
            tables: components["schemas"]["TableCounts"][];
            state?: components["schemas"]["StateId"] | null;
            conflict_details?: components["schemas"]["ConflictSummary"][];
            violations?: number | null;
            violation_details?: components["schemas"]["Violation"][];
            renumbered?: components["schemas"]["Renumbered"][];
            favored?: number | null;
            dry_run?: boolean;
            seen?: string | null;
            notices?: string[];
            attachment: components["schemas"]["Attachment"];
        };
        Attachments: {
            at: components["schemas"]["StateId"];
            attachments: components["schemas"]["Attachment"][];
        };
        Batch: {
            batch?: components["schemas"]["BatchId"] | null;
            outcome: components["schemas"]["BatchOutcome"];
            status: components["schemas"]["BatchStatus"] | null;
            commit_type: string;
            format: string | null;
            facility: string | null;
            version: string;
            submitter: string;
            arrival: string | null;
            started: string;
            rows: number;
            files: components["schemas"]["BatchFile"][];
            reverted_by: components["schemas"]["StateId"][];
            package: string;
            inserted: number;
            updated: number;
            deleted: number;
            skipped: number;
            rejected: number;
            tables: components["schemas"]["TableLoad"][];
            error_count: number;
            errors: components["schemas"]["Fault"][];
            rejected_rows: components["schemas"]["Fault"][];
            overwritten: components["schemas"]["Overwritten"][];
            loaded_before: components["schemas"]["BatchId"][];
            notices: string[];
            failure: string | null;
            hint: string | null;
            options?: components["schemas"]["Offer"][];
            unchanged: number;
            state?: components["schemas"]["StateId"] | null;
            dry_run?: boolean | null;
            seen?: string | null;
            error?: components["schemas"]["Failure"] | null;
        };
        BatchFile: {
            name: string;
            size: number;
            sha256: string;
        };
        BatchId: number;
        BatchOutcome: "running" | "committed" | "rejected" | "failed" | "cancelled";
        BatchStatus: "waiting" | "posted" | "turned-down" | "reverted";
        Batches: {
            total: number;
            batches: components["schemas"]["Batch"][];
        };
        Bounds: {
            column: string;
            min?: string | null;
            max?: string | null;
        };
        By: "attribute" | "object";
        Case: {
            when: string;
            domain?: string | null;
            default?: string | null;
        };
        Change: {
            operation: components["schemas"]["Operation"];
            key: string;
            columns: string[];
            old: components["schemas"]["Values"] | null;
            new: components["schemas"]["Values"] | null;
            old_map?: components["schemas"]["Shape"] | null;
            new_map?: components["schemas"]["Shape"] | null;
            shape_change?: string | null;
            layout?: components["schemas"]["Layout"] | null;
        };
        ChangedRows: {
            total: number;
            columns: components["schemas"]["Column"][];
            rows: components["schemas"]["Change"][];
        };
        Check: "layout" | "required" | "length" | "type" | "date" | "valid-value" | "duplicate" | "range" | "orphan" | "shape" | "condition" | "computed" | "rule" | "exists" | "conflict";
        CheckDefinition: {
            name: string;
            condition: string;
        };
        Code: {
            code: string;
            label?: string | null;
        };
        Column: {
            name: string;
            type: components["schemas"]["Type"];
            provisional: boolean;
            crs: string | null;
            alias?: string | null;
            description?: string | null;
        };
        ColumnDefinition: {
            name: string;
            was?: string | null;
            type: components["schemas"]["Type"];
            alias?: string | null;
            description?: string | null;
            not_null?: boolean;
            length?: number | null;
            default?: string | null;
            computed?: string | null;
            tracks?: components["schemas"]["Tracking"] | null;
            domain?: string | null;
            values?: string[] | null;
            min?: string | null;
            max?: string | null;
            crs?: string | null;
            shape?: components["schemas"]["ShapeType"] | null;
            valid?: boolean;
            depends_on?: string | null;
            cases?: components["schemas"]["Case"][];
        };
        CommitType: "insert-only" | "merge-only" | "update-only" | "replace-only" | "insert-and-merge" | "insert-and-update" | "insert-and-replace" | "format-specific";
        Compressed: {
            segments_folded: number;
            segments_written: number;
            rows_folded: number;
            rows_to_history: number;
            bytes_before: number;
            bytes_after: number;
            history_rows: number;
            held: components["schemas"]["Held"][];
            pruned?: components["schemas"]["Pruned"] | null;
        };
        Conflict: {
            kind: components["schemas"]["ConflictKind"];
            table: string;
            key: string | null;
            columns: string[];
            detail: string;
            open: boolean;
            decisions: components["schemas"]["Decision"][];
            ancestor: components["schemas"]["Values"] | null;
            edit: components["schemas"]["Values"] | null;
            target: components["schemas"]["Values"] | null;
            ancestor_map?: components["schemas"]["Shape"] | null;
            edit_map?: components["schemas"]["Shape"] | null;
            target_map?: components["schemas"]["Shape"] | null;
            layout?: components["schemas"]["Layout"] | null;
        };
        ConflictKind: "update-update" | "update-delete" | "delete-update" | "insert-insert" | "schema" | "constraint";
        ConflictSummary: {
            kind: components["schemas"]["ConflictKind"];
            table: string;
            key: string | null;
            columns: string[];
            detail: string;
        };
        Conflicts: {
            version: string;
            conflicts: number;
            resolved: number;
            total: number;
            seen: string;
            conflict_details: components["schemas"]["Conflict"][];
            file?: string;
            rows?: number;
        };
        DateOrder: "dmy" | "mdy";
        Decision: {
            column: string | null;
            kept: components["schemas"]["Side"] | null;
        };
        Declaration: {
            toml: string;
            commit_type: components["schemas"]["CommitType"] | null;
        };
        DefinitionChange: {
            text: string;
        } & ({
            change: "create-table";
        } | {
            change: "drop-table";
        } | {
            change: "rename-table";
            from: string;
        } | {
            change: "add-column";
            column: string;
            to: components["schemas"]["Type"];
        } | {
            change: "drop-column";
            column: string;
        } | {
            change: "rename-column";
            column: string;
            from: string;
        } | {
            change: "change-type";
            column: string;
            from: components["schemas"]["Type"];
            to: components["schemas"]["Type"];
        } | {
            change: "set-crs";
            column: string;
            crs: string;
        } | {
            change: "add-constraint";
            constraint: string;
        } | {
            change: "drop-constraint";
            constraint: string;
        } | {
            change: "ignore";
            columns: string[];
        } | {
            change: "create-view";
            query: string;
        } | {
            change: "replace-view";
            from: string;
            query: string;
        } | {
            change: "drop-view";
        } | {
            change: "set-alias";
            column: string | null;
            alias: string | null;
        } | {
            change: "set-description";
            column: string | null;
            description: string | null;
        } | {
            change: "define";
            definition: string;
        } | {
            change: "redefine";
            how: string;
        } | {
            change: "undefine";
        });
        Definitions: {
            domains?: components["schemas"]["Domain"][];
            tables?: components["schemas"]["TableDefinition"][];
            views?: components["schemas"]["SavedView"][];
            rules?: components["schemas"]["RuleDefinition"][];
        };
        DeletedVersion: {
            deleted_version: string;
            moved_up: string[];
            owner: string;
            tables: components["schemas"]["TableCounts"][];
            dry_run?: boolean;
            seen?: string | null;
        };
        Differences: {
            inserted: number;
            updated: number;
            deleted: number;
            from: components["schemas"]["StateId"];
            to: components["schemas"]["StateId"];
            from_ref: string;
            to_ref: string;
            tables: components["schemas"]["TableDifference"][];
            parent?: string | null;
            conflicts?: number | null;
            violations?: number | null;
            violation_details?: components["schemas"]["Violation"][];
            seen?: string | null;
            file?: string | null;
            child_version?: string | null;
            notices?: string[];
        };
        Divergence: {
            inserted: number;
            updated: number;
            deleted: number;
            schema_changes: number;
        };
        Domain: {
            name: string;
            type: components["schemas"]["Type"];
            description?: string | null;
            min?: string | null;
            max?: string | null;
            split?: components["schemas"]["SplitPolicy"] | null;
            merge?: components["schemas"]["MergePolicy"] | null;
            codes?: components["schemas"]["Code"][];
        };
        Domains: {
            domains: components["schemas"]["Domain"][];
            used_by: {
                [key: string]: string[];
            };
        };
        Edit: {
            operation: components["schemas"]["EditKind"];
            table: string;
            key?: string | null;
            values?: components["schemas"]["Values"] | null;
            stamp?: components["schemas"]["StateId"] | null;
        };
        EditKind: "insert" | "update" | "upsert" | "delete";
        Edited: {
            inserted: number;
            updated: number;
            deleted: number;
            conflicts: number;
            version: string;
            tables: components["schemas"]["TableCounts"][];
            state?: components["schemas"]["StateId"] | null;
            conflict_details?: components["schemas"]["ConflictSummary"][];
            violations?: number | null;
            violation_details?: components["schemas"]["Violation"][];
            renumbered?: components["schemas"]["Renumbered"][];
            favored?: number | null;
            dry_run?: boolean;
            seen?: string | null;
            notices?: string[];
            keys: string[];
        };
        ErrorKind: "invalid" | "not-found" | "duplicate-key" | "constraint" | "refused" | "forbidden" | "stale" | "busy" | "pruned" | "damaged" | "unavailable" | "io";
        Exception: {
            rows?: components["schemas"]["RowKey"][];
            at?: string;
            size?: number | null;
            reason: string;
        };
        Executed: {
            inserted: number;
            updated: number;
            deleted: number;
            replies: components["schemas"]["Reply"][];
            error?: components["schemas"]["Failure"] | null;
        };
        Failure: {
            kind: components["schemas"]["ErrorKind"];
            message: string;
            hint?: string | null;
            file?: string | null;
            table?: string | null;
            row?: number | null;
            line?: number | null;
            key?: string | null;
            column?: string | null;
            others?: components["schemas"]["Failure"][];
        };
        Fault: {
            section: string;
            file: string;
            line: number | null;
            column: string;
            value: string;
            check: components["schemas"]["Check"];
            message: string;
        };
        Favor: "edit" | "target";
        Follower: {
            name: string;
            holder: string;
            kind: components["schemas"]["FollowerKind"];
            version: string;
            state: components["schemas"]["StateId"];
            updated: string;
            states_behind: number;
            rows_behind: number;
            behind_since: string | null;
        };
        FollowerKind: "replica" | "publication" | "working-copy" | "other";
        ForeignKey: {
            columns: string | string[];
            table: string;
            cascade?: boolean;
            relationship?: components["schemas"]["Relationship"] | null;
        };
        FormatInfo: {
            name: string;
            description: string;
            added: boolean;
            commit_types: components["schemas"]["CommitType"][];
        };
        Formats: {
            commit_type: components["schemas"]["CommitType"];
            formats: components["schemas"]["FormatInfo"][];
        };
        Formulas: "refuse" | "keep" | "text";
        Grant: {
            table: string;
            read_only?: boolean;
            rows?: components["schemas"]["RowsWith"][];
        };
        Health: {
            newest: components["schemas"]["StateId"];
            horizon: components["schemas"]["StateId"];
            storage: components["schemas"]["Storage"];
            held: components["schemas"]["HeldRows"][];
            followers: components["schemas"]["Follower"][];
        };
        Held: {
            state: components["schemas"]["StateId"];
            moment: string;
        } & ({
            kind: "version";
            name: string;
        } | {
            kind: "marker";
            name: string;
        } | {
            kind: "pin";
            name: string;
        });
        HeldRows: {
            state: components["schemas"]["StateId"];
            moment: string;
            rows: number;
        } & ({
            kind: "version";
            name: string;
        } | {
            kind: "marker";
            name: string;
        } | {
            kind: "pin";
            name: string;
        });
        Imported: {
            inserted: number;
            updated: number;
            deleted: number;
            conflicts: number;
            version: string;
            tables: components["schemas"]["TableCounts"][];
            state?: components["schemas"]["StateId"] | null;
            conflict_details?: components["schemas"]["ConflictSummary"][];
            violations?: number | null;
            violation_details?: components["schemas"]["Violation"][];
            renumbered?: components["schemas"]["Renumbered"][];
            favored?: number | null;
            dry_run?: boolean;
            seen?: string | null;
            notices?: string[];
            states?: number | null;
            known_moments?: number | null;
            keyless?: string[];
        };
        Keeps: "state" | "onward";
        KeyKind: "natural" | "surrogate";
        Layout: {
            key: string[];
            columns: components["schemas"]["Column"][];
        };
        ListedMarker: {
            name: string;
            state: components["schemas"]["StateId"];
            created: string;
            author: string;
            version: string;
            moment: string;
        };
        ListedVersion: {
            name: string;
            parent: string | null;
            head: components["schemas"]["StateId"];
            base: components["schemas"]["StateId"] | null;
            created: string;
            owner: string;
            description: string;
            visibility: components["schemas"]["Visibility"];
            ahead?: components["schemas"]["Divergence"] | null;
            behind?: components["schemas"]["Divergence"] | null;
            conflicts?: number | null;
            depth: number;
            may_edit: boolean;
            may_post: boolean;
            may_alter: boolean;
        };
        Log: {
            total: number;
            states: components["schemas"]["LoggedState"][];
        };
        LoggedState: {
            id: components["schemas"]["StateId"];
            moment: string;
            author: string;
            message: string;
            version: string;
            kind: components["schemas"]["StateKind"];
            tables: components["schemas"]["TableCounts"][];
            inserted: number;
            updated: number;
            deleted: number;
            markers: string[];
        };
        Marker: {
            name: string;
            state: components["schemas"]["StateId"];
            created: string;
            author: string;
        };
        Markers: {
            markers: components["schemas"]["ListedMarker"][];
        };
        MergePolicy: "sum" | "geometry-weighted";
        Model: {
            model: components["schemas"]["Definitions"];
            toml: string;
        };
        NewColumn: {
            name: string;
            type: components["schemas"]["Type"];
        };
        Offer: {
            name: string;
            value: string | null;
        };
        OnDelete: "refuse" | "cascade";
        OneMarker: {
            marker: components["schemas"]["Marker"];
        };
        OnePin: {
            pin: components["schemas"]["Pin"];
        };
        OneVersion: {
            version: components["schemas"]["Version"];
        };
        OpenConflict: {
            kind: components["schemas"]["ConflictKind"];
            table: string;
            key: string | null;
            columns: string[];
            detail: string;
            decisions: components["schemas"]["Decision"][];
        };
        Operation: "INSERT" | "UPDATE" | "DELETE";
        Outcome: {
            inserted: number;
            updated: number;
            deleted: number;
            conflicts: number;
            version: string;
            tables: components["schemas"]["TableCounts"][];
            state?: components["schemas"]["StateId"] | null;
            conflict_details?: components["schemas"]["ConflictSummary"][];
            violations?: number | null;
            violation_details?: components["schemas"]["Violation"][];
            renumbered?: components["schemas"]["Renumbered"][];
            favored?: number | null;
            dry_run?: boolean;
            seen?: string | null;
            notices?: string[];
        };
        Overwritten: {
            batch: components["schemas"]["BatchId"];
            rows: number;
        };
        PackagePreview: {
            batch?: components["schemas"]["BatchId"] | null;
            outcome: components["schemas"]["BatchOutcome"];
            status: components["schemas"]["BatchStatus"] | null;
            commit_type: string;
            format: string | null;
            facility: string | null;
            version: string;
            submitter: string;
            arrival: string | null;
            started: string;
            rows: number;
            files: components["schemas"]["BatchFile"][];
            reverted_by: components["schemas"]["StateId"][];
            package: string;
            inserted: number;
            updated: number;
            deleted: number;
            skipped: number;
            rejected: number;
            tables: components["schemas"]["TableLoad"][];
            error_count: number;
            errors: components["schemas"]["Fault"][];
            rejected_rows: components["schemas"]["Fault"][];
            overwritten: components["schemas"]["Overwritten"][];
            loaded_before: components["schemas"]["BatchId"][];
            notices: string[];
            failure: string | null;
            hint: string | null;
            options?: components["schemas"]["Offer"][];
            unchanged: number;
            state?: components["schemas"]["StateId"] | null;
            dry_run?: boolean | null;
            seen?: string | null;
            error?: components["schemas"]["Failure"] | null;
            label: string;
        };
        Pin: {
            name: string;
            holder: string;
            state: components["schemas"]["StateId"];
            keeps: components["schemas"]["Keeps"];
            updated: string;
            account?: string | null;
            expires?: string | null;
        };
        Pins: {
            pins: components["schemas"]["Pin"][];
        };
        Previews: {
            default: components["schemas"]["CommitType"];
            previews: components["schemas"]["PackagePreview"][];
        };
        Problem: {
            type: string;
            title: string;
            status: number;
            detail: string;
            kind?: components["schemas"]["ErrorKind"] | null;
            hint?: string | null;
            options?: components["schemas"]["Offer"][] | null;
            table?: string | null;
            key?: string | null;
            column?: string | null;
            row?: number | null;
            edit?: number | null;
        };
        Pruned: {
            before: string;
            horizon: components["schemas"]["StateId"];
            states: number;
            rows: number;
            kept: components["schemas"]["Held"][];
        };
        Reconciled: {
            inserted: number;
            updated: number;
            deleted: number;
            conflicts: number;
            conflicted: string[];
            versions: components["schemas"]["VersionResult"][];
            dry_run?: boolean;
            seen?: string | null;
        };
        ReferenceDefinition: {
            columns: string[];
            table: string;
            to?: string[];
            on_delete?: components["schemas"]["OnDelete"];
            relationship?: components["schemas"]["Relationship"] | null;
        };
        Relationship: {
            name?: string;
            forward?: string | null;
            backward?: string | null;
            media?: boolean;
        };
        ReleasedPin: {
            released: string;
        };
        Renumbered: {
            table: string | null;
            old: unknown;
            new: unknown;
        };
        Reply: components["schemas"]["Answer"] | components["schemas"]["Outcome"] | {
            reply: "rolled-back";
        };
        Resolved: {
            resolved: number;
            conflicts: number;
            conflict_details: components["schemas"]["OpenConflict"][];
            dry_run?: boolean;
            seen?: string | null;
            effect?: components["schemas"]["TableDifference"][] | null;
        };
        RevertedBatch: {
            inserted: number;
            updated: number;
            deleted: number;
            conflicts: number;
            version: string;
            tables: components["schemas"]["TableCounts"][];
            state?: components["schemas"]["StateId"] | null;
            conflict_details?: components["schemas"]["ConflictSummary"][];
            violations?: number | null;
            violation_details?: components["schemas"]["Violation"][];
            renumbered?: components["schemas"]["Renumbered"][];
            favored?: number | null;
            dry_run?: boolean;
            seen?: string | null;
            notices?: string[];
            batch: components["schemas"]["BatchId"];
            left: number;
        };
        Role: "reader" | "editor" | "admin";
        Row: {
            key: string;
            stamp: components["schemas"]["StateId"];
            values: components["schemas"]["Values"];
            map?: components["schemas"]["Shape"] | null;
            layout?: components["schemas"]["Layout"] | null;
        };
        RowEvent: {
            id: components["schemas"]["StateId"];
            moment: string;
            author: string;
            message: string;
            version: string;
            kind: components["schemas"]["StateKind"];
            tables: components["schemas"]["TableCounts"][];
            inserted: number;
            updated: number;
            deleted: number;
            operation: components["schemas"]["Operation"];
            key: string;
            columns: string[];
            old: components["schemas"]["Values"] | null;
            new: components["schemas"]["Values"] | null;
            old_map?: components["schemas"]["Shape"] | null;
            new_map?: components["schemas"]["Shape"] | null;
            shape_change?: string | null;
            layout?: components["schemas"]["Layout"] | null;
            shown_at: components["schemas"]["StateId"] | null;
            table: string;
        };
        RowHistory: {
            total: number;
            states: components["schemas"]["RowEvent"][];
            pruned: boolean;
        };
        RowKey: {
            table: string;
            key: string;
        };
        RowPage: {
            at: components["schemas"]["StateId"];
            total?: number | null;
            next: string | null;
            rows: components["schemas"]["Row"][];
            layout?: components["schemas"]["Layout"] | null;
        };
        RowsWith: {
            column: string;
            values: string[];
        };
        RuleCounts: {
            rule: string;
            violations: number;
            exceptions: number;
        };
        RuleDefinition: {
            name: string;
            kind: components["schemas"]["RuleKind"];
            tables?: string[];
            tolerance?: number | null;
            query?: string | null;
            description?: string | null;
            exceptions?: components["schemas"]["Exception"][];
        };
        RuleKind: "query" | "no-overlap" | "no-gaps" | "covered-by" | "point-on-line" | "point-at-end" | "ends-at-points" | "no-dangles" | "no-crossings";
        Rules: {
            rules: components["schemas"]["RuleDefinition"][];
            exception_ids: {
                [key: string]: string[];
            };
        };
        SavedView: {
            name: string;
            query: string;
        };
        Selected: {
            table: string;
            keys?: string[] | null;
        };
        Session: {
            name: string;
            role: components["schemas"]["Role"];
            anonymous: boolean;
            all_tables: boolean;
            base_map: string | null;
        };
        Shape: GeoJSON.Geometry | null;
        ShapeType: string;
        Shapes: "geojson" | "wkt" | "summary";
        Side: "ancestor" | "edit" | "target";
        SignInLink: {
            link: string;
            expires: string;
        };
        SplitPolicy: "duplicate" | "geometry-ratio";
        StateId: number;
        StateKind: "edit" | "reconcile" | "post" | "posted";
        Storage: {
            bytes: number;
            current_bytes: number;
            history_bytes: number;
            catalog_bytes: number;
            segments: number;
            tables: components["schemas"]["TableStorage"][];
            timeline: components["schemas"]["Stored"][];
        };
        Stored: {
            moment: string;
            state: components["schemas"]["StateId"];
            bytes: number;
            rows: number;
        };
        Table: {
            name: string;
            number?: number | null;
            alias?: string | null;
            description?: string | null;
            query?: string | null;
            rows: number;
            key: string[];
            key_kind: components["schemas"]["KeyKind"];
            crs: string | null;
            columns: components["schemas"]["Column"][];
            constraints: string[];
            ignored: string[];
            geometry: string | null;
            editable: boolean;
        };
        TableCounts: {
            table: string;
            inserted: number;
            updated: number;
            deleted: number;
            definition?: string | null;
        };
        TableDefinition: {
            name: string;
            was?: string | null;
            alias?: string | null;
            description?: string | null;
            key: string[];
            surrogate?: boolean;
            subtype?: string | null;
            unique?: string[][];
            indexes?: string[][];
            ignore?: string[];
            columns: components["schemas"]["ColumnDefinition"][];
            references?: components["schemas"]["ReferenceDefinition"][];
            checks?: components["schemas"]["CheckDefinition"][];
        };
        TableDifference: {
            table: string;
            id: string;
            inserted: number;
            updated: number;
            deleted: number;
            schema_changes: components["schemas"]["DefinitionChange"][];
            rows?: components["schemas"]["Change"][] | null;
        };
        TableLoad: {
            table: string;
            commit_type: components["schemas"]["CommitType"];
            rows: number;
            inserted: number;
            updated: number;
            deleted: number;
            unchanged: number;
            skipped: number;
            rejected: number;
        };
        TableStorage: {
            table: string;
            rows: number;
            bytes: number;
        };
        Tables: {
            version: string;
            at: components["schemas"]["StateId"];
            tables: components["schemas"]["Table"][];
            views: components["schemas"]["SavedView"][];
        };
        Tracking: "creator" | "created" | "editor" | "edited";
        Type: string;
        User: {
            name: string;
            role: components["schemas"]["Role"];
            grants: components["schemas"]["Grant"][] | null;
            key: string;
            created: string;
            revoked: boolean;
            secret?: string | null;
            notices?: string[];
        };
        Users: {
            users: components["schemas"]["User"][];
        };
        ValidValues: {
            column: string;
            values: string[];
        };
        Validation: {
            violations: number;
            exceptions: number;
            at: components["schemas"]["StateId"];
            rules: components["schemas"]["RuleCounts"][];
            violation_details: components["schemas"]["Violation"][];
            file?: string | null;
        };
        Values: Record<string, null | boolean | number | string | GeoJSON.Geometry>;
        Verdict: {
            ok: boolean;
            versions: number;
            states: number;
            segments: number;
            rows: number;
            bytes: number;
            problems: string[];
        };
        Version: {
            name: string;
            parent: string | null;
            head: components["schemas"]["StateId"];
            base: components["schemas"]["StateId"] | null;
            created: string;
            owner: string;
            description: string;
            visibility: components["schemas"]["Visibility"];
        };
        VersionResult: components["schemas"]["Outcome"] | {
            version: string;
            error: components["schemas"]["Failure"];
        };
        Versions: {
            versions: components["schemas"]["ListedVersion"][];
        };
        Violation: {
            rule: string | null;
            id: string | null;
            rows: components["schemas"]["RowKey"][];
            text: string;
            place: string | null;
            map?: components["schemas"]["Shape"] | null;
            exception?: string | null;
        };
        Visibility: "public" | "protected" | "private";
        When: {
            column: string;
            on: string;
            value: string;
            then: string;
        };
        WhichCopy: "same" | "other";
    };
    responses: {
        Problem: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/problem+json": components["schemas"]["Problem"];
            };
        };
    };
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
